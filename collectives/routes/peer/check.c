/* Finds whether the GPUs of a communicator have NVLink and sound peer access between them all. */
#include "collectives/call/messages.h"
#include "collectives/routes/common/group.h"
#include "collectives/routes/machine.h"
#include "collectives/routes/peer/peer.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/topology/nvml.h"

typedef enum {
    CHECK_MEET,
    CHECK_AGREE
} check_state_t;

typedef struct {
    machine_t machine;
    group_t group;
} check_t;

DEFINE_ROUTE_STATE(check_t)

/* What each rank tells all the others. */
typedef struct {
    control_address_t control;
    CUuuid gpu;
} record_t;

static bool begin_meeting(collective_t *coll)
{
    control_t *control = &coll->channel->node.control;
    record_t own;
    memset(&own, 0, sizeof own);
    control_close(control);
    control_allocate(control, coll->start.gpu, &own.control);
    own.gpu = coll->start.gpu->uuid;
    return exchange_begin(&coll->channel->agreement.exchange, &own, sizeof own, NULL);
}

/* On a rank that launches. One card that poses as several is tested too. */
static void test_pairs(group_t *group, const CUuuid *gpus)
{
    onc_gpu_t *gpu = group->coll->start.gpu;
    int size = group->team->size;
    if (settings.route != FORCE_PEER && !onc_nvlink_joins(&gpu->uuid, gpus, size)) {
        log_detail("no NVLink from device %d to all the others", gpu->device);
        group->coll->start.own.flags = PROPOSAL_NO_PEER_ROUTE;
        return;
    }
    CUfunction kernel = NULL;
    bool sound = group_try(group, onc_module_batch_kernel(gpu, NULL, &kernel), REASON_NO_KERNELS,
                           "cuModuleLoadData");
    for (int rank = 0; sound && rank < size; rank++) {
        if (rank != group->team->self && (group->launchers >> rank & 1) != 0) {
            sound = group_try(
                group, onc_peer_access_check(gpu, group->control->members[rank].peer, &gpus[rank]),
                REASON_NO_IPC, "Testing peer access");
        }
    }
}

static next_t meet(check_t *self)
{
    collective_t *coll = self->group.coll;
    node_t *node = &coll->channel->node;
    status_t status = collective_exchange(coll, !self->machine.entering || begin_meeting(coll));
    if (status != STATUS_DONE) {
        return status;
    }
    control_address_t addresses[MOST_RANKS_PER_GPU];
    CUuuid gpus[MOST_RANKS_PER_GPU];
    for (int rank = 0; rank < node->team.size; rank++) {
        const record_t *other = exchange_gathered(&coll->channel->agreement.exchange, rank);
        addresses[rank] = other->control;
        gpus[rank] = other->gpu;
    }
    control_attach(&node->control, addresses, node->team.size, node->team.self);
    if (!node->control.attached) {
        coll->start.own.flags = PROPOSAL_NO_PEER_ROUTE;
    } else if (group_launches(&self->group)) {
        test_pairs(&self->group, gpus);
    }
    return CHECK_AGREE;
}

static void explain(const collective_t *coll, const proposal_t *all)
{
    static atomic_bool said;
    if (!atomic_exchange(&said, true) && all->reason_rank == coll->start.own.reason_rank) {
        say("no peer access", call_communicator_name(&coll->call), coll->start.cause.doing,
            all->reason_rank, onc_hostname(), coll->start.cause.problem);
    }
}

static next_t agree(check_t *self)
{
    collective_t *coll = self->group.coll;
    node_t *node = &coll->channel->node;
    status_t status = collective_agree(coll, self->machine.entering, &coll->start.own);
    if (status != STATUS_DONE) {
        return status;
    }
    const proposal_t *all = agreement_result(&coll->channel->agreement);
    bool barred = (all->flags & PROPOSAL_NO_PEER_ROUTE) != 0;
    if (all->reason == REASON_GPU_BUSY && !barred) {
        node->next_check = coll->start.number + 1;
    } else if (all->reason != REASON_NONE || barred) {
        node->state = NODE_CLOSED;
        if (all->reason == REASON_NO_IPC) {
            explain(coll, all);
        }
    } else {
        node->state = NODE_OPEN;
        onc_segment_own()->segment->spans_gpus = true;
        log_detail("%s: the peer route is open", call_communicator_name(&coll->call));
    }
    return STATUS_DONE;
}

static STATE_TABLE(check_t) states[] = {
    [CHECK_MEET] = {"meet", meet, TO(CHECK_AGREE)},
    [CHECK_AGREE] = {"agree", agree, 0},
};

DEFINE_MACHINE(check_t, states, "peer check", self->group.coll)

static status_t prepare(collective_t *coll)
{
    group_t *group = &state_of(coll)->group;
    group_by_node(group, coll);
    group->launchers = coll->channel->node.launchers;
    coll->start.own = (proposal_t){.reason_rank = group->team->self};
    return machine_run(machine_enter(state_of(coll), CHECK_MEET));
}

static status_t progress(collective_t *coll)
{
    return machine_run(state_of(coll));
}

static void release(collective_t *coll)
{
    if (coll->channel->node.state == NODE_CLOSED) {
        node_close(&coll->channel->node);
    }
}

const route_ops_t peer_check = {.id = ROUTE_PEER,
                                .state_bytes = sizeof(check_t),
                                .prepare = prepare,
                                .progress = progress,
                                .release = release};
