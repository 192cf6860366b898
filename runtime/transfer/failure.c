/* What the user is told of a transfer that has failed. */
#include "runtime/transfer/transfer.h"

#include "runtime/util/help.h"

int onc_transfer_error(CUresult result)
{
    static atomic_bool told;
    if (result == CUDA_SUCCESS) {
        return MPI_SUCCESS;
    }
    if (!atomic_exchange(&told, true)) {
        onc_help(onc_runtime_topics(), "copy failed", onc_hostname(), onc_cuda_failure(result));
    }
    return result == CUDA_ERROR_OUT_OF_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
}

void onc_transfer_abort(CUresult result)
{
    onc_help(onc_runtime_topics(), "copy lost", onc_hostname(), onc_cuda_failure(result));
    abort();
}
