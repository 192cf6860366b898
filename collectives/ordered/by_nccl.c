/* Between nodes, by an NCCL communicator of its own. The GPU's context is current. */
#include "collectives/ordered/parts.h"

#include "collectives/routes/nccl/native.h"
#include "runtime/cuda/hooks.h"
#include "runtime/cuda/streams.h"

enum {
    REHEARSED_BYTES = 1 << 20,
    /* Larger jobs connect every pair only if they make an Alltoall, since links take memory. */
    MOST_LINKED_AT_ONCE = 32
};

static const char *problem_of(ncclResult_t result)
{
    return result != ncclSuccess ? onc_nccl.ncclGetErrorString(result) : NULL;
}

static status_t poll_jobs(collective_t *coll, bool begin)
{
    stream_comm_t *self = (stream_comm_t *)coll;
    (void)begin;
    return nccl_await_jobs(coll, self->nccl, &self->nccl_jobs, REASON_NCCL_FAILED,
                           self->nccl_job_name);
}

static bool await_jobs(stream_comm_t *self, const char *name)
{
    self->nccl_job_name = name;
    return await_step(self, poll_jobs);
}

static bool start(stream_comm_t *self)
{
    collective_t *coll = &self->coll;
    /* The test needs our kernels, which are loaded only while the context is idle. */
    ONC_CUDA(cuCtxSynchronize);
    nccl_test_peer_access(coll);
    const char *problem = onc_nccl_load(settings.library);
    if (problem != NULL) {
        collective_decline(coll, REASON_NO_NCCL, "Loading NCCL", problem);
    }
    if (!await_success(self, "Making streams", onc_streams_create_for_nccl(self->gpu)) ||
        !await_step(self, nccl_exchange_id)) {
        return false;
    }
    /* Its kernels are launched in the program's order, just as if the program made the calls. */
    onc_application.has_started_nccl = true;
    self->nccl = nccl_join(coll, false);
    return await_jobs(self, "ncclCommInitRankConfig");
}

static void want_connections(const stream_comm_t *self, connections_t *known)
{
    connections_want_call(known,
                          (nccl_shape_t){CALL_ALLREDUCE, ncclFloat32, ncclSum, sizeof(float)},
                          REHEARSED_BYTES);
    connections_want_broadcast(known);
    for (int peer = 0; self->size <= MOST_LINKED_AT_ONCE && peer < self->size; peer++) {
        connections_want_link(known, peer, LINK_SENDS | LINK_RECEIVES);
    }
    for (towards_t towards = TOWARDS_SOURCES; towards <= TOWARDS_DESTINATIONS; towards++) {
        for (int i = 0; i < topology_degree(self->comm, towards); i++) {
            int peer = topology_neighbor(self->comm, towards, i);
            if (peer != MPI_PROC_NULL) {
                connections_want_link(known, peer,
                                      towards == TOWARDS_SOURCES ? LINK_RECEIVES : LINK_SENDS);
            }
        }
    }
}

/* NCCL connects in the first call that needs it, and blocks meanwhile. So those are made now. */
static bool rehearse(stream_comm_t *self)
{
    nccl_comm_t *comm = self->nccl;
    comm->stream = self->stream;
    want_connections(self, &comm->connections);
    nccl_rehearsal_start(comm, comm->parent, self->nccl_scratch);
    if (!await_jobs(self, "Connecting")) {
        return false;
    }
    nccl_rehearsal_start(comm, comm->child, self->nccl_scratch);
    return await_jobs(self, "A first NCCL call");
}

bool by_nccl_open(stream_comm_t *self)
{
    /* Only bfloat16 needs these, so other calls run without them. */
    (void)onc_exchange_load(self->gpu, &self->nccl_kernels);
    CUresult result = ONC_CUDA(cuMemAlloc, &self->nccl_scratch, NCCL_SCRATCH_BYTES);
    bool opened =
        await_success(self, "Allocating scratch", result) && start(self) && rehearse(self);
    if (!opened) {
        by_nccl_close(self);
    }
    return opened;
}

int by_nccl_check(const stream_comm_t *self, const ordered_call_t *call)
{
    const pattern_t *pattern = &patterns[call->call.kind];
    if (call->buffers.overlap == OVERLAP_IN_PLACE &&
        (pattern->sends_each || pattern->scatters_result)) {
        return refuse(&call->call, MPI_ERR_BUFFER,
                      "these GPUs are joined by NCCL, which has no such call in place");
    }
    if (!pattern->reduces) {
        return MPI_SUCCESS;
    }
    if (call->reduction.element == ELEMENT_bf16) {
        return self->nccl_kernels.convert == NULL
                   ? refuse(&call->call, MPI_ERR_OP,
                            "bfloat16 needs our kernels, which could not be loaded")
                   : MPI_SUCCESS;
    }
    native_t native = find_native(call->reduction);
    if (!native.exists) {
        return refuse(&call->call, MPI_ERR_OP,
                      "these GPUs are joined by NCCL, which has no such op for the datatype");
    }
    uintptr_t addresses =
        (uintptr_t)call->buffers.input.side.buffer | (uintptr_t)call->buffers.output.side.buffer;
    return addresses % native.number_bytes != 0
               ? refuse(&call->call, MPI_ERR_BUFFER, "a buffer is not aligned to its numbers")
               : MPI_SUCCESS;
}

static ncclResult_t send_and_receive(const stream_comm_t *self, const ordered_call_t *call)
{
    ncclResult_t result = onc_nccl.ncclGroupStart();
    for (towards_t towards = TOWARDS_SOURCES; towards <= TOWARDS_DESTINATIONS; towards++) {
        for (int i = 0, count = transfer_count(call, towards); i < count; i++) {
            transfer_t transfer = transfer_at(call, towards, i);
            void *data = (void *)transfer.address;
            if (result != ncclSuccess || transfer.bytes == 0) {
                continue;
            }
            result = towards == TOWARDS_SOURCES
                         ? onc_nccl.ncclRecv(data, transfer.bytes, ncclUint8, transfer.peer,
                                             self->nccl->child, self->stream)
                         : onc_nccl.ncclSend(data, transfer.bytes, ncclUint8, transfer.peer,
                                             self->nccl->child, self->stream);
        }
    }
    ncclResult_t ended = onc_nccl.ncclGroupEnd();
    return result != ncclSuccess ? result : ended;
}

static ncclResult_t reduce(const stream_comm_t *self, const ordered_call_t *call)
{
    native_t native = find_native(call->reduction);
    const side_t *output = &call->buffers.output.side;
    size_t count = side_bytes(output) / native.number_bytes;
    return (call->call.kind == KIND_ALLREDUCE ? onc_nccl.ncclAllReduce
                                              : onc_nccl.ncclReduceScatter)(
        call->buffers.input.side.buffer, (void *)output->buffer, count, native.type, native.op,
        self->nccl->child, self->stream);
}

static void *start_of(const side_t *side)
{
    return (void *)block_start(side_block(side, 0));
}

static ncclResult_t run(const stream_comm_t *self, const ordered_call_t *call)
{
    size_t bytes = call->call.common_bytes;
    void *output = patterns[call->call.kind].uneven ? NULL : start_of(&call->call.receive);
    switch (call->call.kind) {
    case KIND_BCAST:
        return onc_nccl.ncclBroadcast(output, output, bytes, ncclUint8, call->call.root,
                                      self->nccl->child, self->stream);
    case KIND_ALLGATHER:
        /* A single element is dense whatever its extent, but NCCL needs blocks that adjoin. */
        if (call->call.receive.count * (size_t)type_extent(call->call.receive.type) == bytes) {
            return onc_nccl.ncclAllGather(start_of(&call->buffers.input.side), output, bytes,
                                          ncclUint8, self->nccl->child, self->stream);
        }
        return send_and_receive(self, call);
    default:
        return patterns[call->call.kind].reduces ? reduce(self, call)
                                                 : send_and_receive(self, call);
    }
}

/* Tells the watchdog whether the stream is within a call. That costs time, so only if asked for. */
static CUresult mark_wait(const stream_comm_t *self, bool waiting)
{
    return settings.fail_after == 0
               ? CUDA_SUCCESS
               : ONC_CUDA(cuStreamWriteValue64, self->stream, self->status_on_gpu, waiting, 0);
}

const char *by_nccl_enqueue(stream_comm_t *self, const ordered_call_t *call)
{
    const char *problem = "an earlier call has failed";
    ONC_LOCKED(&self->nccl_lock);
    CUresult result = mark_wait(self, true);
    if (self->nccl != NULL && result == CUDA_SUCCESS) {
        problem = call->reduction.element == ELEMENT_bf16 ? by_nccl_reduce_bfloat16(self, call)
                                                          : problem_of(run(self, call));
        result = mark_wait(self, false);
    }
    return result != CUDA_SUCCESS ? onc_cuda_failure(result) : problem;
}

const char *by_nccl_problem(stream_comm_t *self)
{
    ncclResult_t state = ncclSuccess;
    if (onc_try_lock(&self->nccl_lock)) {
        if (self->nccl != NULL && onc_gpu_alive(self->gpu)) {
            onc_nccl.ncclCommGetAsyncError(self->nccl->child, &state);
        }
        onc_unlock(&self->nccl_lock);
    }
    return state != ncclInProgress ? problem_of(state) : NULL;
}

void by_nccl_abort(stream_comm_t *self)
{
    if (onc_try_lock(&self->nccl_lock)) {
        nccl_comm_t *comm = self->nccl;
        self->nccl = NULL;
        onc_unlock(&self->nccl_lock);
        self->nccl_abort = comm != NULL ? nccl_comm_begin_abort(comm) : self->nccl_abort;
    }
}

void by_nccl_close(stream_comm_t *self)
{
    by_nccl_abort(self);
    nccl_await_abort(self->nccl_abort);
    self->nccl_abort = NULL;
    if (self->nccl_scratch != 0 && onc_gpu_alive(self->gpu)) {
        ONC_CUDA(cuMemFree, self->nccl_scratch);
    }
    self->nccl_scratch = 0;
}
