/*
 * Our kernels on the memory of all the GPUs of a node. For a small call one GPU launches for all,
 * and for a larger one each takes a slice. No kernel waits for another.
 */
#include "collectives/routes/route.h"

#include "collectives/call/messages.h"
#include "collectives/routes/common/direct.h"
#include "runtime/cuda/hooks.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/topology/nvml.h"

DEFINE_ROUTE_STATE(direct_t)

enum {
    SLICE_MIN_BYTES = 8 << 20 /* in the buffers of all ranks but one */
};

static bool serves(const channel_t *channel)
{
    return channel->node.state == NODE_OPEN;
}

/* On the lowest rank of each GPU. Ranks that only stand for different GPUs are tested too. */
static void test_pairs(collective_t *coll)
{
    const node_group_t *node = &coll->channel->node;
    onc_gpu_t *gpu = coll->start.gpu;
    if (node->needs_nvlink && !onc_nvlink_joins(&gpu->uuid, node->gpus, node->team.size)) {
        log_detail("no NVLink from device %d to all the others", gpu->device);
        coll->start.own.flags = PROPOSAL_NO_PEER_ROUTE;
        return;
    }
    bool works =
        collective_try(coll, onc_module_load(gpu), REASON_NO_KERNELS, "Loading the kernels");
    for (int rank = 0; works && rank < node->team.size; rank++) {
        if (rank != node->team.self && (node->launchers >> rank & 1) != 0) {
            peer_t *peer = node->control.members[rank].peer;
            works = collective_try(coll, onc_peer_access_check(gpu, peer, &node->gpus[rank]),
                                   REASON_NO_IPC, "Testing peer access");
        }
    }
}

static void report_no_access(const collective_t *coll, const proposal_t *all)
{
    static atomic_bool said;
    if (!atomic_exchange(&said, true) && all->reason_rank == coll->start.own.reason_rank) {
        say("no peer access", call_communicator_name(&coll->call), coll->start.cause.doing,
            all->reason_rank, onc_hostname(), coll->start.cause.problem);
    }
}

/* Opens the node or closes it. If a GPU is busy, that is left to a later call. */
static status_t verify(collective_t *coll, bool begin)
{
    node_group_t *node = &coll->channel->node;
    if (begin) {
        coll->start.own = (proposal_t){.reason_rank = node->team.self};
        if (!node->control.attached) {
            coll->start.own.flags = PROPOSAL_NO_PEER_ROUTE;
        } else if ((node->launchers >> node->team.self & 1) != 0) {
            test_pairs(coll);
        }
    }
    status_t status = collective_agree(coll, begin, &coll->start.own);
    if (status != STATUS_DONE) {
        return status;
    }
    const proposal_t *all = agreement_result(&coll->channel->agreement);
    bool barred = (all->flags & PROPOSAL_NO_PEER_ROUTE) != 0;
    if (all->reason == REASON_GPU_BUSY && !barred) {
        node->next_check = coll->start.number + 1;
    } else if (all->reason != REASON_NONE || barred) {
        node_close(node);
        if (all->reason == REASON_NO_IPC) {
            report_no_access(coll, all);
        }
    } else {
        node->state = NODE_OPEN;
        onc_segment_own()->segment->spans_gpus = true;
        log_detail("%s: the peer route is open", call_communicator_name(&coll->call));
    }
    return STATUS_DONE;
}

/* NCCL has no neighbourhood collectives. */
static uint64_t longest_taken(const collective_t *coll)
{
    return settings.route == FORCE_PEER || patterns[coll->call.kind].neighbors
               ? UINT64_MAX
               : settings.peer_max_bytes;
}

/* Slices cost an agreement and more launches, which pays once one link would have much to carry. */
static uint64_t shortest_sliced(const collective_t *coll)
{
    const team_t *team = &coll->channel->team;
    int blocks = most_blocks(&patterns[coll->call.kind], team);
    return MAX(1, SLICE_MIN_BYTES / (uint64_t)MAX(1, blocks * (team->size - 1)));
}

static bool gives_way(collective_t *coll, decision_t decision)
{
    const proposal_t *all = &coll->start.all;
    /* Each refusal to map costs a flush of all mappings, so it is not risked again. */
    if (decision.reason == REASON_NO_IPC) {
        log_detail("%s: the peer route is closed, since CUDA refuses a mapping",
                   call_communicator_name(&coll->call));
        coll->channel->node.state = NODE_CLOSED;
        return true;
    }
    /* NCCL works on memory that cannot be mapped, which our kernels would copy through scratch. */
    bool unmappable = settings.route != FORCE_PEER && (all->flags & PROPOSAL_UNEXPORTABLE) != 0;
    return decision_suits_gpu(decision) && (all->flags & PROPOSAL_OWN_NCCL) == 0 &&
           (all->longest > longest_taken(coll) || unmappable);
}

static status_t propose(collective_t *coll)
{
    direct_t *self = state_of(coll);
    node_group_t *node = &coll->channel->node;
    uint64_t sliced = shortest_sliced(coll);
    if (coll->call.form != FORM_BLOCKING && onc_application.has_started_nccl) {
        coll->start.own.flags |= PROPOSAL_OWN_NCCL;
    }
    self->route = ROUTE_PEER;
    self->longest_led = MIN(longest_taken(coll), sliced - 1);
    self->group.coll = coll;
    self->group.team = &node->team;
    self->group.control = &node->control;
    /* A full agreement follows a round that has told all ranks the longest block. */
    if (!coll->start.leader_decides && coll->start.all.longest >= sliced) {
        self->group.launchers = node->launchers;
    }
    return direct_propose(coll);
}

const route_ops_t peer_route = {DIRECT_ROUTE,      .id = ROUTE_PEER, .forced_by = FORCE_PEER,
                                .serves = serves,  .verify = verify, .gives_way = gives_way,
                                .propose = propose};
