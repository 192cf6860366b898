#include "onesided/by_host.h"

#include "runtime/datatype/host_copy.h"

#include <sys/param.h>

size_t by_host_sent_bytes(const call_t *call, size_t bytes)
{
    return call_writes(call) ? (call->kind == KIND_COMPARE_AND_SWAP ? 2 : 1) * bytes : 0;
}

int by_host_read_origin(const access_t *access, char *sent)
{
    const call_t *call = &access->call;
    CUresult result = call_writes(call)
                          ? onc_host_copy(call->origin, access->bytes, sent, TO_PACKED)
                          : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS && call->kind == KIND_COMPARE_AND_SWAP) {
        block_t compare = {(uintptr_t)call->compare, 1, call->origin.type};
        result = onc_host_copy(compare, access->bytes, sent + access->bytes, TO_PACKED);
    }
    return error_for(result);
}

int by_host_write_result(const access_t *access, char *fetched)
{
    return call_fetches(&access->call)
               ? error_for(onc_host_copy(access->call.result, access->bytes, fetched, FROM_PACKED))
               : MPI_SUCCESS;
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
        onc_host_copy((block_t){(uintptr_t)array, count, element}, bytes, packed, FROM_PACKED);
    }
    return array;
}

/* Leaves the result in `sent`. */
static CUresult reduce(ompi_op_t *op, ompi_datatype_t *element, size_t bytes, char *sent, char *old)
{
    size_t count = bytes / element->super.size;
    char *in = elements_from(sent, bytes, element);
    char *out = elements_from(old, bytes, element);
    bool has_room = in != NULL && out != NULL;
    if (has_room) {
        ompi_op_reduce(op, in, out, count, element);
        onc_host_copy((block_t){(uintptr_t)out, count, element}, bytes, sent, TO_PACKED);
    }
    free(in);
    free(out);
    return has_room ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult update(const call_t *call, onc_gpu_t *gpu, block_t target, size_t bytes, char *sent,
                       char *old)
{
    CUresult result =
        old != NULL ? onc_host_copy_on(gpu, target, bytes, old, TO_PACKED) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS || !call_writes(call) ||
        (call->kind == KIND_COMPARE_AND_SWAP && old != NULL &&
         memcmp(old, sent + bytes, bytes) != 0)) {
        return result;
    }
    if (call->op != MPI_REPLACE) {
        result = reduce(call->op, element_of(target), bytes, sent, old);
    }
    return result == CUDA_SUCCESS ? onc_host_copy_on(gpu, target, bytes, sent, FROM_PACKED)
                                  : result;
}

int by_host_apply(const call_t *call, onc_gpu_t *gpu, regions_t *regions, block_t target,
                  size_t bytes, char *sent, char *fetched)
{
    char *own = NULL;
    if (!call_fetches(call) && call->op != MPI_REPLACE && (own = malloc(bytes)) == NULL) {
        return MPI_ERR_NO_MEM;
    }
    bool locks = call_is_atomic(call);
    if (locks) {
        regions_lock(&regions->accumulating);
    }
    CUresult result = update(call, gpu, target, bytes, sent, call_fetches(call) ? fetched : own);
    if (locks) {
        regions_unlock(&regions->accumulating);
    }
    free(own);
    return error_for(result);
}

int by_host_run(access_t *access)
{
    const call_t *call = &access->call;
    access->sent = malloc(MAX(1, by_host_sent_bytes(call, access->bytes)));
    access->fetched = malloc(call_fetches(call) ? access->bytes : 1);
    int error = access->sent != NULL && access->fetched != NULL
                    ? by_host_read_origin(access, access->sent)
                    : MPI_ERR_NO_MEM;
    if (error == MPI_SUCCESS) {
        error = by_host_apply(call, access->gpu, access->regions, access->mapped, access->bytes,
                              access->sent, access->fetched);
    }
    return error == MPI_SUCCESS ? by_host_write_result(access, access->fetched) : error;
}
