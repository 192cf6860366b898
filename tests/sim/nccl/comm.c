/* A communicator's life. */
#include "tests/sim/nccl/comm.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    COMM_DEVICE_BYTES = 216 << 20, /* what NCCL 2.28 takes on an H100 */
    MAX_RANKS = 1024
};

pthread_mutex_t comms_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t operations_finished = PTHREAD_COND_INITIALIZER;

static ncclComm_t comms;
static atomic_bool device_busy[MAX_DEVICES];
static _Thread_local int device_depth[MAX_DEVICES];

void device_enter(int device)
{
    if (device_depth[device]++ > 0) {
        return;
    }
    if (atomic_exchange(&device_busy[device], true)) {
        onc_sim_abort("two threads are calling NCCL on device %d at once", device);
    }
    sched_yield(); /* gives a second thread its chance to be caught */
}

void device_leave(int device)
{
    if (--device_depth[device] == 0) {
        device_busy[device] = false;
    }
}

static ncclComm_t *link_to(ncclComm_t comm)
{
    ncclComm_t *link = &comms;
    while (*link && *link != comm) {
        link = &(*link)->next;
    }
    if (!*link) {
        onc_sim_abort("use of a destroyed or invalid NCCL communicator (%p)", (void *)comm);
    }
    return link;
}

/* A set-up that a peer never joined would leave its file behind. */
__attribute__((destructor)) static void remove_files(void)
{
    pthread_mutex_lock(&comms_lock);
    for (ncclComm_t comm = comms; comm; comm = comm->next) {
        if (comm->joining) {
            unlink(comm->fabric.id.internal);
        }
    }
    pthread_mutex_unlock(&comms_lock);
}

ncclResult_t comm_check(ncclComm_t comm)
{
    REQUIRE_ARGUMENT(comm);
    pthread_mutex_lock(&comms_lock);
    link_to(comm);
    pthread_mutex_unlock(&comms_lock);
    return ncclSuccess;
}

static ncclResult_t state_of(ncclComm_t comm)
{
    const bool busy = comm->joining || comm->split_result || comm->unlaunched ||
                      (comm->finalizing && comm->on_stream);
    return comm->error == ncclSuccess && busy ? ncclInProgress : comm->error;
}

ncclResult_t comm_ready(ncclComm_t comm)
{
    pthread_mutex_lock(&comms_lock);
    const ncclResult_t state = state_of(comm);
    const bool finalized = comm->finalizing;
    pthread_mutex_unlock(&comms_lock);
    if (state == ncclInProgress || finalized) {
        onc_sim_say("an NCCL communicator was used %s",
                    finalized ? "after ncclCommFinalize" : "while its last call was in progress");
        return ncclInvalidArgument;
    }
    return state;
}

static bool all_have_split(const fabric_t *fabric)
{
    int rank = 0;
    while (rank < fabric->ranks && fabric->roster->members[rank].has_split) {
        rank++;
    }
    return rank == fabric->ranks;
}

/* The caller gets the child only now, and also if the split was aborted. */
static void end_split(ncclComm_t parent)
{
    *parent->split_result = parent->relative;
    parent->split_result = NULL;
}

static ncclResult_t poll_comm(ncclComm_t comm)
{
    pthread_mutex_lock(&comms_lock);
    const ncclResult_t joined = comm->joining ? fabric_state(&comm->fabric) : ncclInProgress;
    if (joined != ncclInProgress) {
        comm->joining = false;
        comm->error = joined == ncclSuccess ? comm->join_error : joined;
    }
    if (comm->split_result && all_have_split(&comm->fabric)) {
        end_split(comm);
    }
    if (comm->unlaunched) {
        group_poll(comm->unlaunched);
    }
    const ncclResult_t state = state_of(comm);
    pthread_mutex_unlock(&comms_lock);
    return state;
}

static ncclResult_t wait_while_in_progress(ncclComm_t comm)
{
    for (;;) {
        const unsigned doorbell = fabric_doorbell(&comm->fabric);
        const ncclResult_t state = poll_comm(comm);
        if (state != ncclInProgress) {
            return state;
        }
        fabric_sleep(&comm->fabric, doorbell);
    }
}

static ncclResult_t release(ncclComm_t comm)
{
    pthread_mutex_lock(&comms_lock);
    if (comm->unlaunched) {
        group_discard(comm->unlaunched);
    }
    while (comm->on_stream > 0) {
        pthread_cond_wait(&operations_finished, &comms_lock);
    }
    if (comm->split_result) {
        end_split(comm);
    }
    *link_to(comm) = comm->next;
    ncclComm_t relative = comm->relative;
    if (relative) {
        relative->relative = NULL;
    }
    pthread_mutex_unlock(&comms_lock);
    if (relative) {
        free(comm);
        return ncclSuccess;
    }
    const CUresult freed = onc_sim_lease_end(&comm->lease);
    fabric_leave(&comm->fabric);
    free(comm);
    onc_sim_count(SIM_LIVE_NCCL_COMMS, -1);
    return freed == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

static ncclResult_t join(ncclComm_t comm)
{
    pthread_mutex_lock(&comms_lock);
    comm->next = comms;
    comms = comm;
    pthread_mutex_unlock(&comms_lock);
    onc_sim_count(SIM_LIVE_NCCL_COMMS, 1);
    TRY(fabric_join(&comm->fabric, comm->lease.uuid));
    return comm->blocking ? wait_while_in_progress(comm) : ncclInProgress;
}

static bool is_blocking(const ncclConfig_t *config)
{
    const char *override = getenv("NCCL_COMM_BLOCKING");
    return override ? override[0] != '0' : !config || config->blocking != 0;
}

static ncclResult_t create(ncclComm_t *result, fabric_t fabric, const ncclConfig_t *config)
{
    *result = NULL;
    REQUIRE_ARGUMENT(fabric.rank >= 0 && fabric.rank < fabric.ranks && fabric.ranks <= MAX_RANKS);
    cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0,
                         (CUkernel) "ncclDevKernel_Generic", 0);
    sim_lease_t lease;
    if (onc_sim_lease(&lease, COMM_DEVICE_BYTES) != CUDA_SUCCESS) {
        return ncclUnhandledCudaError;
    }
    ncclComm_t comm = onc_sim_calloc(sizeof *comm);
    comm->fabric = fabric;
    comm->lease = lease;
    comm->blocking = is_blocking(config);
    comm->shares_on_split = config && config->splitShare == 1;
    comm->joining = true;
    comm->join_error = INJECTED("ncclConnect");
    device_enter(lease.device);
    const ncclResult_t state = join(comm);
    if (state == ncclSuccess || state == ncclInProgress) {
        *result = comm;
    } else {
        release(comm);
    }
    device_leave(lease.device);
    return state;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
    TRY(INJECTED(__func__));
    return create(comm, (fabric_t){.rank = rank, .ranks = ranks, .id = id}, NULL);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    TRY(INJECTED(__func__));
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    REQUIRE_ARGUMENT(!config || config->magic == initial.magic);
    return create(comm, (fabric_t){.rank = rank, .ranks = ranks, .id = id}, config);
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *result,
                           ncclConfig_t *config)
{
    TRY(INJECTED(__func__));
    TRY(comm_check(parent));
    TRY(comm_ready(parent));
    *result = NULL;
    const fabric_t *fabric = &parent->fabric;
    if (color != 0 || key != fabric->rank || !config || !parent->shares_on_split ||
        atomic_exchange(&fabric->roster->members[fabric->rank].has_split, true)) {
        onc_sim_abort("only one split is simulated: into a copy that shares its parent's links");
    }
    ncclComm_t child = onc_sim_calloc(sizeof *child);
    child->fabric = *fabric;
    child->lease = parent->lease;
    child->blocking = is_blocking(config);
    child->is_child = true;
    device_enter(parent->lease.device);
    pthread_mutex_lock(&comms_lock);
    child->next = comms;
    comms = child;
    child->relative = parent;
    parent->relative = child;
    parent->split_result = result;
    pthread_mutex_unlock(&comms_lock);
    fabric_ring_all(fabric);
    /* As in NCCL 2.28, only ncclCommGetAsyncError tells that the split is still in progress. */
    const ncclResult_t state = parent->blocking ? wait_while_in_progress(parent) : ncclSuccess;
    device_leave(parent->lease.device);
    return state;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error)
{
    TRY(INJECTED(__func__));
    TRY(comm_check(comm));
    *error = poll_comm(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    TRY(INJECTED(__func__));
    TRY(comm_check(comm));
    TRY(comm_ready(comm));
    device_enter(comm->lease.device);
    pthread_mutex_lock(&comms_lock);
    comm->finalizing = true;
    pthread_mutex_unlock(&comms_lock);
    const ncclResult_t state = comm->blocking ? wait_while_in_progress(comm) : ncclInProgress;
    device_leave(comm->lease.device);
    return state;
}

static ncclResult_t end(ncclComm_t comm, bool abandon_operations)
{
    if (!comm) {
        return ncclSuccess;
    }
    TRY(comm_check(comm));
    const int device = comm->lease.device;
    device_enter(device);
    comm->aborted = abandon_operations;
    if (abandon_operations && comm->relative) {
        comm->relative->aborted = true;
        comm->relative->error = ncclInternalError;
    }
    fabric_ring(&comm->fabric, comm->fabric.rank);
    const ncclResult_t result = release(comm);
    device_leave(device);
    return result;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    TRY(INJECTED(__func__));
    return end(comm, false);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    TRY(INJECTED(__func__));
    return end(comm, true);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    TRY(INJECTED(__func__));
    return fabric_name(id);
}

ncclResult_t ncclGetVersion(int *version)
{
    TRY(INJECTED(__func__));
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[ncclNumResults] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "unhandled cuda error",
        [ncclSystemError] = "unhandled system error",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
        [ncclRemoteError] = "a remote rank has gone",
        [ncclInProgress] = "in progress",
    };
    return (size_t)result < LENGTH(texts) && texts[result] ? texts[result] : "unknown result";
}
