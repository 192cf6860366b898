/*
 * Before a call that wants new connections, the leaders make NCCL calls like its own on scratch.
 * If they fail, the caller's buffers are untouched, and all ranks can still stage.
 */
#include "collectives/routes/nccl/bootstrap.h"

#include "runtime/memory/scratch.h"

#include <sys/param.h>

/* Links are rehearsed on a byte for each rank: this rank sends its own, and receives the others. */
bool nccl_rehearsal_fits(const team_t *team)
{
    return onc_scratch_share(1) >= (uint64_t)team->groups;
}

/* A link is connected in full by its first message, of whatever size. */
static ncclResult_t rehearse_links(const nccl_comm_t *comm)
{
    const connections_t *known = &comm->connections;
    char *bytes = (char *)comm->scratch;
    ncclResult_t result = onc_nccl.ncclGroupStart();
    for (int peer = 0; peer < known->peers; peer++) {
        unsigned wanted = known->links[peer].wanted;
        if (result == ncclSuccess && (wanted & LINK_SENDS) != 0) {
            result = onc_nccl.ncclSend(bytes + known->rank, 1, ncclUint8, peer, comm->rehearsing,
                                       comm->stream);
        }
        if (result == ncclSuccess && (wanted & LINK_RECEIVES) != 0) {
            result =
                onc_nccl.ncclRecv(bytes + peer, 1, ncclUint8, peer, comm->rehearsing, comm->stream);
        }
    }
    ncclResult_t ended = onc_nccl.ncclGroupEnd();
    return result != ncclSuccess ? result : ended;
}

/* Every call works in place. */
static ncclResult_t rehearse_call(const nccl_comm_t *comm, nccl_shape_t shape, uint64_t bytes)
{
    ncclComm_t handle = comm->rehearsing;
    CUstream stream = comm->stream;
    uint64_t count = bytes / shape.number_bytes;
    uint64_t share = count / (uint64_t)comm->connections.peers;
    char *all = (char *)comm->scratch;
    char *own = all + (uint64_t)comm->connections.rank * share * shape.number_bytes;
    switch (shape.call) {
    case CALL_ALLREDUCE:
        return onc_nccl.ncclAllReduce(all, all, count, shape.type, shape.op, handle, stream);
    case CALL_REDUCE_SCATTER:
        return onc_nccl.ncclReduceScatter(all, own, share, shape.type, shape.op, handle, stream);
    case CALL_ALLGATHER:
        return onc_nccl.ncclAllGather(own, all, share, shape.type, handle, stream);
    case CALL_REDUCE:
        return onc_nccl.ncclReduce(all, all, count, shape.type, shape.op, 0, handle, stream);
    default:
        return onc_nccl.ncclBroadcast(all, all, count, shape.type, 0, handle, stream);
    }
}

static bool may_continue(const nccl_comm_t *comm)
{
    return comm->result == ncclSuccess && !comm->cancelled;
}

/* Waits for a call that has returned `result`, and then for its kernels. */
static void await_call(nccl_comm_t *comm, ncclResult_t result)
{
    comm->result = nccl_await_result(comm, comm->rehearsing, result);
    while (may_continue(comm) && ONC_CUDA(cuStreamQuery, comm->stream) == CUDA_ERROR_NOT_READY) {
        comm->result = nccl_await_result(comm, comm->rehearsing, ncclInProgress);
    }
}

/* One call at a time, so that no kernel of ours is waiting for a peer while NCCL connects. */
static void rehearse(nccl_comm_t *comm)
{
    const connections_t *known = &comm->connections;
    if (known->wants_links) {
        await_call(comm, rehearse_links(comm));
    }
    for (int i = 0; i < known->wanted_count; i++) {
        const wanted_t *wanted = &known->wanted[i];
        for (uint64_t size = 1; size <= wanted->sizes && may_continue(comm); size *= 2) {
            if ((wanted->sizes & size) != 0) {
                uint64_t bytes = MIN(size, onc_scratch_share(1));
                await_call(comm, rehearse_call(comm, wanted->shape, bytes));
            }
        }
    }
}

/* By the child's turn, the parent has launched every kernel once. */
static void run(void *data)
{
    nccl_comm_t *comm = data;
    if (comm->rehearsing == comm->parent) {
        nccl_run_while_idle(comm, rehearse);
    } else {
        rehearse(comm);
    }
}

void nccl_rehearsal_start(nccl_comm_t *comm, ncclComm_t handle, uint64_t scratch)
{
    comm->rehearsing = handle;
    comm->scratch = scratch;
    comm->job = onc_job_start(run, comm, comm->gpu->context);
    if (comm->job == NULL) {
        comm->result = ncclSystemError;
    }
}
