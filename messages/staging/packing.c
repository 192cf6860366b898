#include "messages/staging/packing.h"

#include "runtime/datatype/host_copy.h"
#include "runtime/util/help.h"

#include "ompi/communicator/communicator.h"
#include "ompi/runtime/mpiruntime.h"

static CUresult copy_through_host(block_t from, block_t to)
{
    void *host = malloc(block_bytes(from));
    CUresult result = host != NULL ? onc_host_copy(from, block_bytes(from), host, TO_PACKED)
                                   : CUDA_ERROR_OUT_OF_MEMORY;
    result =
        result == CUDA_SUCCESS ? onc_host_copy(to, block_bytes(to), host, FROM_PACKED) : result;
    free(host);
    return result;
}

bool staged_packing(block_t block, void *packed, direction_t direction)
{
    onc_pointer_t unused;
    block_t bytes = {(uintptr_t)packed, block_bytes(block), MPI_BYTE};
    CUresult result = CUDA_SUCCESS;
    if (onc_block_on_device(bytes, &unused)) {
        result = direction == TO_PACKED ? copy_through_host(block, bytes)
                                        : copy_through_host(bytes, block);
    } else if (onc_block_on_device(block, &unused)) {
        result = onc_host_copy(block, bytes.count, packed, direction);
    } else {
        return false;
    }
    /* MPI_Sendrecv_replace would not look at an error, and would send what is there. */
    if (result != CUDA_SUCCESS) {
        onc_help(onc_runtime_topics(), "staging failed", onc_hostname(), onc_cuda_failure(result));
        ompi_mpi_abort(MPI_COMM_WORLD, MPI_ERR_OTHER);
    }
    return true;
}
