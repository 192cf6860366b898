/*
 * That CUDA grants peer access does not mean that it works: an IOMMU or PCI access control can
 * misdirect the traffic (CUDA C++ Programming Guide, "IOMMU on Linux"; NCCL User Guide, "PCI Access
 * Control Services"). So a pattern crosses every pair of GPUs before any user's data does.
 */
#include "collectives/call/messages.h"
#include "collectives/routes/common/group.h"
#include "collectives/routes/machine.h"
#include "collectives/routes/peer/peer.h"
#include "collectives/routes/peer/probe.h"
#include "collectives/routes/peer/verdicts.h"
#include "runtime/ipc/exports.h"
#include "runtime/topology/nvml.h"
#include "runtime/util/hash.h"

typedef enum {
    CHECK_MEET,
    CHECK_RECALL,
    CHECK_POST,
    CHECK_MAP,
    CHECK_AGREE_ON_MAP,
    CHECK_LAUNCH,
    CHECK_COMPARE,
    CHECK_CONFIRM,
    CHECK_QUIESCE
} check_state_t;

typedef struct {
    machine_t machine;
    group_t group;
    uint64_t contexts; /* stands for the launchers' */
    CUdeviceptr probe;
} check_t;

DEFINE_ROUTE_STATE(check_t)

/* What each rank tells all the others. */
typedef struct {
    control_address_t control;
    CUuuid gpu;
    uint64_t context;
} record_t;

enum {
    LONGEST_POSTPONEMENT = 1024 /* in calls */
};

static node_t *node_of(const check_t *self)
{
    return &self->group.coll->channel->node;
}

static bool begin_meeting(collective_t *coll)
{
    control_t *control = &coll->channel->node.control;
    onc_gpu_t *gpu = coll->start.gpu;
    record_t own;
    memset(&own, 0, sizeof own);
    control_close(control);
    control_allocate(control, gpu, &own.control);
    own.gpu = gpu->uuid;
    own.context = place_of(gpu).context;
    return exchange_begin(&coll->channel->agreement.exchange, &own, sizeof own, NULL);
}

/* Attaches the control block, and proposes what this rank knows without a test. */
static void finish_meeting(check_t *self)
{
    collective_t *coll = self->group.coll;
    node_t *node = node_of(self);
    control_address_t addresses[MOST_RANKS_PER_GPU];
    CUuuid gpus[MOST_RANKS_PER_GPU];
    self->contexts = HASH_START;
    for (int rank = 0; rank < node->team.size; rank++) {
        const record_t *other = exchange_gathered(&coll->channel->agreement.exchange, rank);
        addresses[rank] = other->control;
        gpus[rank] = other->gpu;
        if ((node->launchers >> rank & 1) != 0) {
            self->contexts = hash_more(self->contexts, &other->context, sizeof other->context);
        }
    }
    control_attach(&node->control, addresses, node->team.size, node->team.self);
    verdict_t verdict = verdict_on(self->contexts);
    if (verdict == VERDICT_UNKNOWN && settings.route != FORCE_PEER && node->control.attached &&
        group_launches(&self->group) &&
        !onc_nvlink_joins(&coll->start.gpu->uuid, gpus, node->team.size)) {
        log_detail("no NVLink from device %d to all the others", coll->start.gpu->device);
        verdict_note(self->contexts, verdict = VERDICT_UNUSABLE);
    }
    coll->start.own.flags = !node->control.attached || verdict == VERDICT_UNUSABLE
                                ? PROPOSAL_NO_PEER_ROUTE
                            : verdict == VERDICT_UNKNOWN ? PROPOSAL_PENDING
                                                         : 0;
}

static next_t meet(check_t *self)
{
    collective_t *coll = self->group.coll;
    status_t status = collective_exchange(coll, !self->machine.entering || begin_meeting(coll));
    if (status == STATUS_DONE) {
        finish_meeting(self);
    }
    return then(status, CHECK_RECALL);
}

static void explain(const check_t *self, const proposal_t *all)
{
    static atomic_bool said;
    const collective_t *coll = self->group.coll;
    if (!atomic_exchange(&said, true) && all->reason_rank == coll->start.own.reason_rank) {
        say("no peer access", call_communicator_name(&coll->call), coll->start.cause.doing,
            all->reason_rank, onc_hostname(), coll->start.cause.problem);
    }
}

/* One agreement. `next` follows unless it has settled the matter. */
static next_t agree(check_t *self, next_t next)
{
    collective_t *coll = self->group.coll;
    node_t *node = node_of(self);
    status_t status = collective_agree(coll, self->machine.entering, &coll->start.own);
    if (status != STATUS_DONE) {
        return status;
    }
    const proposal_t *all = agreement_result(&coll->channel->agreement);
    if (all->reason == REASON_GPU_BUSY) {
        node->next_check = coll->start.number + MIN(coll->start.number, LONGEST_POSTPONEMENT);
    } else if (all->reason != REASON_NONE || (all->flags & PROPOSAL_NO_PEER_ROUTE) != 0) {
        node->state = NODE_CLOSED;
        if (all->reason == REASON_NO_IPC) {
            verdict_note(self->contexts, VERDICT_UNUSABLE);
            explain(self, all);
        }
    } else if (next >= 0 && (all->flags & PROPOSAL_PENDING) != 0) {
        return next;
    } else {
        verdict_note(self->contexts, VERDICT_SOUND);
        node->state = NODE_OPEN;
        log_detail("%s: the peer route is open", call_communicator_name(&coll->call));
    }
    return STATUS_DONE;
}

static next_t recall(check_t *self)
{
    return agree(self, CHECK_POST);
}

static void make_probe(check_t *self, descriptor_t *descriptor)
{
    group_t *group = &self->group;
    onc_gpu_t *gpu = group->work.gpu;
    CUfunction kernel = NULL;
    onc_pointer_t pointer;
    CUresult result =
        onc_gpu_idle(gpu) ? onc_module_batch_kernel(gpu, NULL, &kernel) : ONC_ERROR_BUSY;
    if (!group_try(group, result, REASON_NO_KERNELS, "cuModuleLoadData")) {
        return;
    }
    bool switched = onc_gpu_enter(gpu);
    result = probe_make(node_of(self), gpu, &self->probe);
    onc_gpu_leave(switched);
    if (group_try(group, result, REASON_NO_SCRATCH, "cuMemAlloc") &&
        onc_pointer_on_device((void *)self->probe, &pointer) &&
        group_try(group, onc_export_acquire(gpu, &pointer, &descriptor->export), REASON_NO_IPC,
                  "cuIpcGetMemHandle")) {
        group->exports[group->export_count++] = descriptor->export;
        descriptor->view.address = self->probe;
    }
}

static next_t post(check_t *self)
{
    start_t *start = &self->group.coll->start;
    descriptors_t descriptors = {.input.export = -1, .output.export = -1};
    start->own.flags = PROPOSAL_PENDING;
    onc_segment_own()->segment->spans_gpus = true;
    if (group_launches(&self->group)) {
        make_probe(self, &descriptors.input);
    }
    control_post(self->group.control, &start->own, &descriptors);
    return CHECK_MAP;
}

static next_t map(check_t *self)
{
    group_t *group = &self->group;
    status_t status = group_collect(group);
    if (status == STATUS_DONE) {
        group_try(group, control_map(group->control, group->work.gpu), REASON_NO_IPC,
                  "cuIpcOpenMemHandle");
    }
    return status == STATUS_AGAIN ? STATUS_AGAIN : CHECK_AGREE_ON_MAP;
}

static next_t agree_on_map(check_t *self)
{
    return agree(self, CHECK_LAUNCH);
}

static next_t launch(check_t *self)
{
    group_t *group = &self->group;
    if (!group_launches(group)) {
        return CHECK_CONFIRM;
    }
    if (group_claim(group) != STATUS_DONE) {
        return STATUS_AGAIN;
    }
    group->launched = true;
    bool switched = onc_gpu_enter(group->work.gpu);
    CUresult result = probe_launch(node_of(self), group->work.gpu);
    onc_gpu_leave(switched);
    return then(collective_check(group->coll, "cuLaunchKernel", result), CHECK_COMPARE);
}

static next_t compare(check_t *self)
{
    group_t *group = &self->group;
    if (!control_flags_are_set(group->control, group->launchers)) {
        return STATUS_AGAIN;
    }
    bool matches = false;
    bool switched = onc_gpu_enter(group->work.gpu);
    CUresult result = probe_compare(node_of(self), group->work.gpu, self->probe, &matches);
    onc_gpu_leave(switched);
    if (!matches) {
        collective_decline(group->coll, REASON_NO_IPC, "Comparing a test pattern",
                           "other bytes arrived than were sent");
    }
    return then(collective_check(group->coll, "Reading a test pattern", result), CHECK_CONFIRM);
}

static next_t confirm(check_t *self)
{
    return agree(self, STATUS_DONE);
}

static next_t quiesce(check_t *self)
{
    return group_quiesce(&self->group);
}

static STATE_TABLE(check_t) states[] = {
    [CHECK_MEET] = {"meet", meet, TO(CHECK_RECALL)},
    [CHECK_RECALL] = {"recall", recall, TO(CHECK_POST)},
    [CHECK_POST] = {"post", post, TO(CHECK_MAP)},
    [CHECK_MAP] = {"map", map, TO(CHECK_AGREE_ON_MAP)},
    [CHECK_AGREE_ON_MAP] = {"agree on map", agree_on_map, TO(CHECK_LAUNCH)},
    [CHECK_LAUNCH] = {"launch", launch, TO(CHECK_COMPARE) | TO(CHECK_CONFIRM)},
    [CHECK_COMPARE] = {"compare", compare, TO(CHECK_CONFIRM)},
    [CHECK_CONFIRM] = {"confirm", confirm, 0},
    [CHECK_QUIESCE] = {"quiesce", quiesce, 0},
};

DEFINE_MACHINE(check_t, states, "peer check", self->group.coll)

static status_t prepare(collective_t *coll)
{
    group_t *group = &state_of(coll)->group;
    group_by_node(group, coll);
    group->launchers = coll->channel->node.launchers;
    group->work = (work_t){.gpu = coll->start.gpu, .stream = ONC_STREAM_KERNELS};
    coll->start.own = (proposal_t){.reason_rank = group->team->self};
    return machine_run(machine_enter(state_of(coll), CHECK_MEET));
}

static status_t progress(collective_t *coll)
{
    return machine_run(state_of(coll));
}

static status_t check(collective_t *coll)
{
    return group_check(&state_of(coll)->group);
}

static status_t abort_check(collective_t *coll)
{
    return machine_run(machine_enter(state_of(coll), CHECK_QUIESCE));
}

static void release(collective_t *coll)
{
    check_t *self = state_of(coll);
    group_release(&self->group);
    if (self->probe != 0) {
        probe_free(self->group.work.gpu, self->probe);
    }
    if (coll->channel->node.state == NODE_CLOSED) {
        node_close(&coll->channel->node);
    }
}

const route_ops_t peer_check = {.id = ROUTE_PEER,
                                .state_bytes = sizeof(check_t),
                                .prepare = prepare,
                                .progress = progress,
                                .check = check,
                                .abort = abort_check,
                                .release = release};
