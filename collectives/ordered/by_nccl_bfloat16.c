/*
 * NCCL's own bfloat16 sums round at every hop. So, chunk by chunk, a kernel widens the input into
 * the communicator's scratch, NCCL reduces those totals, and a kernel rounds them into the output.
 */
#include "collectives/ordered/parts.h"

#include "collectives/routes/nccl/native.h"
#include "runtime/datatype/totals.h"

#include <sys/param.h>

static const char *reduce_chunk(const stream_comm_t *self, const ordered_call_t *call,
                                uint64_t rows, uint64_t begin, uint64_t bytes)
{
    native_t native = find_native(onc_totals_reduction(call->reduction));
    const side_t *output = &call->buffers.output.side;
    size_t count = bytes / sizeof(uint16_t);
    uint32_t *totals = (uint32_t *)self->nccl_scratch;
    uint32_t *own = totals + (rows > 1 ? (size_t)self->rank * count : 0);
    conversion_t widening = {.from = (uintptr_t)call->buffers.input.side.buffer + begin,
                             .from_stride = side_bytes(output),
                             .to = mark_as_totals((uintptr_t)totals),
                             .bytes = bytes,
                             .op = call->reduction.op};
    conversion_t narrowing = {.from = mark_as_totals((uintptr_t)own),
                              .to = (uintptr_t)output->buffer + begin,
                              .bytes = bytes,
                              .op = call->reduction.op};
    CUresult result =
        onc_exchange_launch_conversion(&self->nccl_kernels, self->stream, &widening, rows);
    if (result != CUDA_SUCCESS) {
        return onc_cuda_failure(result);
    }
    ncclResult_t reduced = (rows > 1 ? onc_nccl.ncclReduceScatter : onc_nccl.ncclAllReduce)(
        totals, own, count, native.type, native.op, self->nccl->child, self->stream);
    if (reduced != ncclSuccess) {
        return onc_nccl.ncclGetErrorString(reduced);
    }
    result = onc_exchange_launch_conversion(&self->nccl_kernels, self->stream, &narrowing, 1);
    return result != CUDA_SUCCESS ? onc_cuda_failure(result) : NULL;
}

const char *by_nccl_reduce_bfloat16(const stream_comm_t *self, const ordered_call_t *call)
{
    uint64_t rows = patterns[call->call.kind].scatters_result ? (uint64_t)self->size : 1;
    uint64_t room = NCCL_SCRATCH_BYTES / totals_growth(&call->reduction) / rows;
    uint64_t chunk = room - room % VECTOR_BYTES;
    uint64_t end = side_bytes(&call->buffers.output.side);
    const char *problem = NULL;
    for (uint64_t begin = 0; problem == NULL && begin < end; begin += chunk) {
        problem = reduce_chunk(self, call, rows, begin, MIN(chunk, end - begin));
    }
    return problem;
}
