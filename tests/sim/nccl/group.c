/* Calls are checked, gathered into a group, and launched once the peers have connected. */
#include "tests/sim/nccl/comm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static _Thread_local int depth;
static _Thread_local group_t *open_group;
static _Thread_local ncclResult_t open_group_error;

const char *call_name(call_t call)
{
    static const char *const names[] = {"AllReduce", "Reduce",    "ReduceScatter",
                                        "Broadcast", "AllGather", "Send"};
    return names[call];
}

size_t type_bytes(ncclDataType_t type)
{
    static const size_t sizes[] = {
        [ncclInt8] = 1,   [ncclUint8] = 1,   [ncclInt32] = 4,   [ncclUint32] = 4, [ncclInt64] = 8,
        [ncclUint64] = 8, [ncclFloat16] = 2, [ncclFloat32] = 4, [ncclFloat64] = 8};
    return (size_t)type < LENGTH(sizes) ? sizes[type] : 0;
}

static void mark(group_t *group, group_t *unlaunched, int on_stream)
{
    for (size_t i = 0; i < group->count; i++) {
        group->operations[i].comm->unlaunched = unlaunched;
        group->operations[i].comm->on_stream += on_stream;
    }
}

void group_discard(group_t *group)
{
    mark(group, NULL, 0);
    free(group);
}

static void group_finished(void *data)
{
    group_t *group = data;
    pthread_mutex_lock(&comms_lock);
    for (size_t i = 0; i < group->count; i++) {
        group->operations[i].comm->on_stream--;
    }
    pthread_cond_broadcast(&operations_finished);
    pthread_mutex_unlock(&comms_lock);
    free(group);
}

static ncclResult_t launch(group_t *group)
{
    group->injected = INJECTED("ncclOperation");
    ncclComm_t comm = group->operations[0].comm;
    const sim_task_t task = {group_run, group_finished, group};
    if (onc_sim_enqueue_serial(&comm->lease, group->stream, task) != CUDA_SUCCESS) {
        group_discard(group);
        comm->error = ncclUnhandledCudaError;
        return ncclUnhandledCudaError;
    }
    mark(group, NULL, 1);
    return ncclSuccess;
}

/* The first poll never succeeds, so that a caller who polls only once is caught. */
void group_poll(group_t *group)
{
    if (group->polls++ > 0 && links_are_made(group)) {
        launch(group);
    }
}

static bool sends_to_self_are_received(const group_t *group)
{
    int unreceived = 0;
    for (size_t i = 0; i < group->count; i++) {
        const operation_t *operation = &group->operations[i];
        if (!is_collective(operation) && operation->peer == operation->comm->fabric.rank) {
            unreceived += operation->receives ? -1 : 1;
        }
    }
    return unreceived == 0;
}

static ncclResult_t submit(group_t *group)
{
    ncclComm_t comm = group->operations[0].comm;
    const bool blocking = comm->blocking;
    onc_sim_count(SIM_NCCL_NONBLOCKING_CALLS, !blocking);
    const ncclResult_t begun = links_begin(group);
    if (begun != ncclSuccess) {
        free(group);
        comm->error = begun;
        return blocking ? begun : ncclInProgress;
    }
    for (unsigned doorbell = fabric_doorbell(&comm->fabric); !links_are_made(group) && blocking;
         doorbell = fabric_doorbell(&comm->fabric)) {
        fabric_sleep(&comm->fabric, doorbell);
    }
    pthread_mutex_lock(&comms_lock);
    mark(group, group, 0);
    const ncclResult_t result = blocking ? launch(group) : ncclInProgress;
    pthread_mutex_unlock(&comms_lock);
    return result;
}

static ncclResult_t end_group(void)
{
    if (--depth > 0) {
        return ncclSuccess;
    }
    group_t *group = open_group;
    ncclResult_t result = open_group_error;
    open_group = NULL;
    open_group_error = ncclSuccess;
    if (!group) {
        return result;
    }
    const int device = group->operations[0].comm->lease.device;
    if (result == ncclSuccess && !sends_to_self_are_received(group)) {
        result = ncclInvalidUsage;
    }
    if (result == ncclSuccess) {
        result = submit(group);
    } else {
        free(group);
    }
    device_leave(device);
    return result;
}

static ncclResult_t check(const operation_t *operation, CUstream stream)
{
    ncclComm_t comm = operation->comm;
    const label_t *label = &operation->label;
    TRY(comm_check(comm));
    TRY(comm_ready(comm));
    REQUIRE_ARGUMENT(type_bytes(label->type) > 0 && (unsigned)label->op <= ncclMin);
    REQUIRE_ARGUMENT(label->root >= 0 && label->root < comm->fabric.ranks);
    REQUIRE_ARGUMENT(operation->peer >= 0 && operation->peer < comm->fabric.ranks);
    return onc_sim_lease_use(&comm->lease, stream) == CUDA_SUCCESS ? ncclSuccess
                                                                   : ncclUnhandledCudaError;
}

static void report(const operation_t *operation)
{
    const label_t *label = &operation->label;
    if (!operation->receives) {
        onc_sim_count(SIM_NCCL_MESSAGES, 1);
        onc_sim_count(SIM_NCCL_BYTES, (int64_t)(label->count * type_bytes(label->type)));
    }
    const char *level = getenv("NCCL_DEBUG");
    if (level && strcasecmp(level, "INFO") == 0) {
        printf("simulator: NCCL INFO %s: count %" PRIu64 " datatype %d op %d root %d rank %d "
               "[nranks=%d]\n",
               operation->receives ? "Recv" : call_name(label->call), label->count, label->type,
               label->op, is_collective(operation) ? label->root : operation->peer,
               operation->comm->fabric.rank, operation->comm->fabric.ranks);
        fflush(stdout);
    }
}

static void append(const operation_t *operation, CUstream stream)
{
    if (!open_group) {
        device_enter(operation->comm->lease.device);
        open_group = onc_sim_calloc(sizeof *open_group);
        open_group->stream = stream;
    } else if (open_group->stream != stream ||
               open_group->operations[0].comm->lease.device != operation->comm->lease.device) {
        onc_sim_abort("an NCCL group on several streams or devices is not simulated");
    }
    open_group =
        realloc(open_group, sizeof *open_group + (open_group->count + 1) * sizeof *operation);
    if (!open_group) {
        onc_sim_abort("no host memory for an NCCL group");
    }
    open_group->operations[open_group->count++] = *operation;
    report(operation);
}

ncclResult_t group_add(const char *name, operation_t operation, CUstream stream)
{
    depth++;
    ncclResult_t result = INJECTED(name);
    if (result == ncclSuccess) {
        result = check(&operation, stream);
    }
    if (result != ncclSuccess) {
        open_group_error = result; /* spoils the whole group */
    } else if (operation.label.count > 0 || !is_collective(&operation)) {
        append(&operation, stream);
    }
    const ncclResult_t ended = end_group();
    return result != ncclSuccess ? result : ended;
}

ncclResult_t ncclGroupStart(void)
{
    TRY(INJECTED(__func__));
    depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    const ncclResult_t injected = INJECTED(__func__);
    if (depth == 0) {
        return ncclInvalidUsage;
    }
    if (injected != ncclSuccess) {
        open_group_error = injected;
    }
    return end_group();
}
