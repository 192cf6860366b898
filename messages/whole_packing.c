/* The packing hooks for Open MPI 4.1, which has no accelerator. */
#include "messages/packing.h"

#include "compat/whole_packing.h"
#include "runtime/datatype/survey.h"
#include "runtime/transfer/host_copy.h"

/* MPI_Sendrecv_replace would not look at an error, and would send what is there. */
static bool pack_whole(block_t block, void *packed, direction_t direction)
{
    block_t bytes = {(uintptr_t)packed, block_bytes(block), MPI_BYTE};
    if (!onc_block_on_device(block, NULL) && !onc_block_on_device(bytes, NULL)) {
        return false;
    }
    CUresult result =
        direction == TO_PACKED ? onc_block_copy(bytes, block) : onc_block_copy(block, bytes);
    if (result != CUDA_SUCCESS) {
        onc_transfer_abort(result);
    }
    return true;
}

void packing_hooks_start(void)
{
    compat_whole_packing_attach(pack_whole);
}

ompi_datatype_t *packing_piped_byte(void)
{
    return NULL;
}

void packing_hooks_stop(void)
{
    compat_whole_packing_attach(NULL);
}
