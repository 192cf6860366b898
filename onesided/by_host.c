#include "onesided/by_host.h"

#include "runtime/datatype/reduction.h"
#include "runtime/transfer/host_copy.h"

#include <sys/param.h>

size_t by_host_sent_bytes(const rma_call_t *call, size_t bytes)
{
    return call_writes(call) ? (call->kind == KIND_COMPARE_AND_SWAP ? 2 : 1) * bytes : 0;
}

int by_host_read_origin(const access_t *access, char *sent)
{
    const rma_call_t *call = &access->call;
    CUresult result = call_writes(call)
                          ? onc_host_copy(call->origin, access->bytes, sent, TO_PACKED)
                          : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS && call->kind == KIND_COMPARE_AND_SWAP) {
        block_t compare = {(uintptr_t)call->compare, 1, call->origin.type};
        result = onc_host_copy(compare, access->bytes, sent + access->bytes, TO_PACKED);
    }
    return onc_transfer_error(result);
}

ompi_datatype_t *element_of(block_t block)
{
    ompi_datatype_t *element = ompi_datatype_get_single_predefined_type_from_args(block.type);
    return element != NULL ? element : MPI_BYTE;
}

char *elements_from(char *packed, size_t bytes, ompi_datatype_t *element)
{
    size_t count = bytes / element->super.size;
    char *array = calloc(count, (size_t)type_extent(element));
    if (array != NULL) {
        onc_cpu_copy((block_t){(uintptr_t)array, count, element}, bytes, packed, FROM_PACKED);
    }
    return array;
}

bool by_host_writes(const rma_call_t *call, size_t bytes, const char *sent, const char *old)
{
    return call_writes(call) &&
           (call->kind != KIND_COMPARE_AND_SWAP || memcmp(old, sent + bytes, bytes) == 0);
}

CUresult by_host_combine(const rma_call_t *call, size_t bytes, char *sent, char *old)
{
    if (call->op == MPI_REPLACE) {
        return CUDA_SUCCESS;
    }
    ompi_datatype_t *element = element_of(call->target);
    size_t count = bytes / element->super.size;
    char *in = elements_from(sent, bytes, element);
    char *out = elements_from(old, bytes, element);
    bool has_room = in != NULL && out != NULL;
    if (has_room) {
        onc_reduce_on_host(call->op, in, out, count, element);
        onc_cpu_copy((block_t){(uintptr_t)out, count, element}, bytes, sent, TO_PACKED);
    }
    free(in);
    free(out);
    return has_room ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult copy(onc_gpu_t *gpu, onc_end_t target, size_t bytes, char *host,
                     direction_t direction)
{
    onc_transfer_t transfer =
        host_transfer(gpu, target, end_at((uintptr_t)host, ONC_PAGEABLE), bytes, direction);
    return onc_transfer_run(&transfer);
}

CUresult by_host_update(const rma_call_t *call, onc_gpu_t *gpu, onc_end_t target, size_t bytes,
                        char *sent, char *old)
{
    if (by_host_reads_target(call)) {
        ONC_TRY(copy(gpu, target, bytes, old, TO_PACKED));
    }
    if (!by_host_writes(call, bytes, sent, old)) {
        return CUDA_SUCCESS;
    }
    ONC_TRY(by_host_combine(call, bytes, sent, old));
    return copy(gpu, target, bytes, sent, FROM_PACKED);
}

int by_host_run(access_t *access)
{
    const rma_call_t *call = &access->call;
    access->sent = malloc(MAX(1, by_host_sent_bytes(call, access->bytes)));
    access->fetched = malloc(by_host_reads_target(call) ? access->bytes : 1);
    int error = access->sent != NULL && access->fetched != NULL
                    ? by_host_read_origin(access, access->sent)
                    : MPI_ERR_NO_MEM;
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (call_is_atomic(call)) {
        regions_lock(&access->reach->regions->accumulating);
    }
    CUresult result = by_host_update(call, access->gpu, access_target_end(access), access->bytes,
                                     access->sent, access->fetched);
    if (call_is_atomic(call)) {
        regions_unlock(&access->reach->regions->accumulating);
    }
    if (result == CUDA_SUCCESS && call_fetches(call)) {
        result = onc_host_copy(call->result, access->bytes, access->fetched, FROM_PACKED);
    }
    return onc_transfer_error(result);
}
