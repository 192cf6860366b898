/*
 * Stages a call once for each group of ranks, in place of NCCL. A group is a node whose GPUs NVLink
 * joins, or else a GPU. Chunk by chunk, its leader's kernel combines the members' inputs in pinned
 * memory, the leaders exchange that by messages, and a kernel gives each member its share.
 */
#include "collectives/routes/route.h"

#include "collectives/routes/common/group.h"
#include "collectives/routes/machine.h"
#include "collectives/routes/staged/rank_order.h"
#include "runtime/datatype/totals.h"
#include "runtime/memory/pinned.h"

#include <stdlib.h>

enum {
    CHUNK_BYTES = 4 << 20
};

typedef enum {
    BY_NODE_POST,
    BY_NODE_MAP,
    BY_NODE_AGREE,
    BY_NODE_CLAIM,
    BY_NODE_COMBINE,
    BY_NODE_EXCHANGE,
    BY_NODE_GIVE,
    BY_NODE_AWAIT_LEADER,
    BY_NODE_QUIESCE
} by_node_state_t;

/* A leader's. */
typedef struct {
    pinned_t *image; /* of the chunk's totals */
    call_t call;     /* among the leaders, on that */
    rank_order_t exchange;
    bool is_exchanging;
} host_part_t;

typedef struct {
    group_t group; /* comes first, for the launches */
    machine_t machine;
    host_part_t *host;
    span_t chunk;
} by_node_t;

DEFINE_ROUTE_STATE(by_node_t)

static bool groups_are_nodes(const collective_t *coll)
{
    return (coll->start.all.flags & PROPOSAL_NODE_APART) == 0;
}

/* Within a node, device messages take a Bcast with no copy on the host. */
bool staged_by_node_suits(const collective_t *coll)
{
    const pattern_t *pattern = &patterns[coll->call.kind];
    bool has_result_for_group = coll->call.kind == KIND_BCAST
                                    ? coll->channel->spread > SPREAD_ONE_NODE
                                    : pattern->reduces && !pattern->scans;
    return has_result_for_group && coll->start.all.balance == 0 &&
           (coll->start.all.flags & PROPOSAL_SCRATCH) == 0 &&
           (groups_are_nodes(coll) || coll->channel->team.largest_group > 1);
}

static next_t post(by_node_t *self)
{
    collective_t *coll = self->group.coll;
    status_t status = collective_await_default_stream(coll);
    if (status == STATUS_DONE) {
        group_post(&self->group);
    }
    return then(status, BY_NODE_MAP);
}

static CUresult take_host_part(by_node_t *self)
{
    onc_gpu_t *gpu = self->group.work.gpu;
    size_t bytes = MIN(CHUNK_BYTES, self->group.coll->start.all.longest) *
                   totals_growth(self->group.work.reduction);
    self->host = calloc(1, sizeof *self->host);
    if (self->host == NULL || (self->host->image = onc_pinned_take(gpu, bytes)) == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    ONC_IN_CONTEXT(gpu);
    return onc_pinned_pin(self->host->image);
}

static next_t map(by_node_t *self)
{
    status_t status = group_collect(&self->group);
    status = status == STATUS_DONE ? group_map(&self->group) : status;
    if (status == STATUS_DONE) {
        collective_try(self->group.coll, take_host_part(self), REASON_NO_SCRATCH,
                       "Pinning host memory");
    }
    return status == STATUS_DECLINED ? BY_NODE_AGREE : then(status, BY_NODE_AGREE);
}

/* Scratch would need the launch lock, and staging each rank's own data is then about as quick. */
static next_t agree(by_node_t *self)
{
    collective_t *coll = self->group.coll;
    status_t status = collective_agree(coll, self->machine.entering, &coll->start.own);
    const proposal_t *all = agreement_result(&coll->channel->agreement);
    bool works = all->reason == REASON_NONE && (all->flags & PROPOSAL_SCRATCH) == 0;
    return status == STATUS_DONE && !works ? STATUS_DECLINED : status;
}

static next_t next_chunk(by_node_t *self)
{
    group_t *group = &self->group;
    uint64_t end = group->coll->start.all.longest;
    self->chunk = (span_t){self->chunk.end, MIN(self->chunk.end + CHUNK_BYTES, end)};
    if (self->chunk.begin < end) {
        return BY_NODE_COMBINE;
    }
    control_unmap(group->control);
    control_set_flag(group->control);
    control_unclaim(group->control);
    return STATUS_DONE;
}

static next_t claim(by_node_t *self)
{
    return group_claim(&self->group) == STATUS_DONE ? next_chunk(self) : STATUS_AGAIN;
}

/* Only the root of a Bcast has an input. */
static void add_inputs(const by_node_t *self, launcher_t *launcher, uint64_t image)
{
    const work_t *work = &self->group.work;
    uint64_t inputs[MOST_RANKS_PER_GPU];
    unsigned count = 0;
    for (int i = 0; i < work->team->member_count; i++) {
        work_inputs(work, self->chunk, i, 1, &inputs[count]);
        count += inputs[count] != 0;
    }
    launcher->writes_to_host = true;
    if (count > 0) {
        onc_launcher_add(launcher, FOLD_TOTAL, self->chunk.end - self->chunk.begin, inputs, count,
                         &image, 1);
    }
}

static CUresult launch(group_t *group)
{
    const by_node_t *self = (by_node_t *)group;
    onc_gpu_t *gpu = group->work.gpu;
    uint64_t image = totals_for_task(group->work.reduction, self->host->image->device_address);
    launcher_t launcher;
    ONC_IN_CONTEXT(gpu);
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, group->work.reduction);
    onc_claim_cover(&group->claim, &launcher);
    if (self->machine.state == BY_NODE_COMBINE) {
        add_inputs(self, &launcher, image);
    } else {
        work_add_results(&group->work, &launcher, self->chunk, &image, 1);
    }
    ONC_TRY(onc_launcher_close(&launcher, 0));
    return onc_claim_record_end(&group->claim, &group->copied, gpu, ONC_STREAM_KERNELS);
}

static status_t run_kernel(by_node_t *self)
{
    self->group.launched = true;
    return collective_check(self->group.coll, "A kernel", group_run_own(&self->group, launch));
}

static next_t combine(by_node_t *self)
{
    return then(run_kernel(self), BY_NODE_EXCHANGE);
}

/* Every group gets all of a result that is scattered, and its members keep their shares. */
static call_t call_among_leaders(const by_node_t *self)
{
    const call_t *call = &self->group.coll->call;
    const pattern_t *pattern = &patterns[call->kind];
    const reduction_t *reduction = self->group.work.reduction;
    reduction_t of_totals =
        reduction != NULL ? onc_totals_reduction(*reduction) : (reduction_t){.mpi_type = MPI_BYTE};
    ompi_datatype_t *type = (ompi_datatype_t *)of_totals.mpi_type;
    uint64_t bytes = (self->chunk.end - self->chunk.begin) * totals_growth(reduction);
    side_t image = {.buffer = self->host->image->memory,
                    .blocks = 1,
                    .count = bytes / (size_t)type_extent(type),
                    .type = type};
    bool has_root = pattern->from_root || pattern->to_root;
    return (call_t){.kind = has_root ? call->kind : KIND_ALLREDUCE,
                    .send = image,
                    .receive = image,
                    .op = (ompi_op_t *)of_totals.mpi_op,
                    .root = has_root ? self->group.team->group_of[call->root] : 0,
                    .comm = call->comm};
}

static next_t exchange(by_node_t *self)
{
    collective_t *coll = self->group.coll;
    host_part_t *host = self->host;
    if (self->machine.entering) {
        host->call = call_among_leaders(self);
        rank_order_begin(&host->exchange, &host->call, self->group.team,
                         coll->channel->agreement.exchange.tag);
    }
    status_t status = rank_order_test(&host->exchange);
    host->is_exchanging = status == STATUS_AGAIN;
    if (status == STATUS_FAILED) {
        return collective_fail(coll, "Exchanging on the host",
                               "out of host memory, or a message could not be delivered");
    }
    return then(status, BY_NODE_GIVE);
}

static next_t give(by_node_t *self)
{
    status_t status = run_kernel(self);
    return status == STATUS_DONE ? next_chunk(self) : status;
}

static next_t await_leader(by_node_t *self)
{
    return control_flag_is_set(self->group.control) ? STATUS_DONE
                                                    : collective_spin(self->group.coll);
}

static next_t quiesce(by_node_t *self)
{
    return group_quiesce(&self->group);
}

static STATE_TABLE(by_node_t) states[] = {
    /* prepare */
    [BY_NODE_POST] = {"post", post, TO(BY_NODE_MAP)},
    [BY_NODE_MAP] = {"map", map, TO(BY_NODE_AGREE)},
    [BY_NODE_AGREE] = {"agree", agree, 0},
    /* enqueue */
    [BY_NODE_CLAIM] = {"claim", claim, TO(BY_NODE_COMBINE)},
    [BY_NODE_COMBINE] = {"combine", combine, TO(BY_NODE_EXCHANGE)},
    [BY_NODE_EXCHANGE] = {"exchange", exchange, TO(BY_NODE_GIVE)},
    [BY_NODE_GIVE] = {"give", give, TO(BY_NODE_COMBINE)},
    [BY_NODE_AWAIT_LEADER] = {"await leader", await_leader, 0},
    /* abort */
    [BY_NODE_QUIESCE] = {"quiesce", quiesce, 0},
};

DEFINE_MACHINE(by_node_t, states, "staged by node", self->group.coll)

static status_t prepare(collective_t *coll)
{
    by_node_t *self = state_of(coll);
    group_by_gpu(&self->group, coll);
    if (groups_are_nodes(coll)) {
        self->group.team = &coll->channel->node.team;
        self->group.control = &coll->channel->node.control;
    }
    self->group.fixed_leader = self->group.reaches_managed = true;
    return machine_run(machine_enter(self, BY_NODE_POST));
}

/* The host has waited for the default stream. */
static status_t enqueue(collective_t *coll, onc_stream_t stream)
{
    by_node_t *self = state_of(coll);
    self->group.work.stream = stream;
    return machine_run(
        machine_enter(self, group_leads(&self->group) ? BY_NODE_CLAIM : BY_NODE_AWAIT_LEADER));
}

static status_t progress(collective_t *coll)
{
    return machine_run(state_of(coll));
}

static status_t check(collective_t *coll)
{
    return group_check(&state_of(coll)->group);
}

static status_t abort_route(collective_t *coll)
{
    return machine_run(machine_enter(state_of(coll), BY_NODE_QUIESCE));
}

static void release(collective_t *coll)
{
    by_node_t *self = state_of(coll);
    if (self->group.control == NULL) {
        return;
    }
    group_release(&self->group);
    if (self->host != NULL && self->host->is_exchanging) {
        rank_order_abandon(&self->host->exchange);
    } else if (self->host != NULL) {
        onc_pinned_give_back(self->host->image);
    }
    free(self->host);
}

const route_ops_t staged_by_node_route = {.id = ROUTE_STAGED,
                                          .state_bytes = sizeof(by_node_t),
                                          .stream = ONC_STREAM_KERNELS,
                                          .ordered_stream = ONC_STREAM_KERNELS,
                                          .prepare = prepare,
                                          .enqueue = enqueue,
                                          .progress = progress,
                                          .check = check,
                                          .abort = abort_route,
                                          .release = release};
