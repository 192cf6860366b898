/* The contiguous device buffers on which a UCX with CUDA would end the process. */
#include "messages/passage.h"

#include "runtime/ipc/exports.h"

enum {
    ROOM_FOR_STREAMS = 32 << 20,
    REMEMBERED_BUFFERS = 1021
};

/* UCX makes its streams in its first copies. */
static bool has_room(onc_gpu_t *gpu)
{
    if (!gpu->had_room_for_ucx) {
        size_t left = 0;
        size_t total = 0;
        ONC_IN_CONTEXT(gpu);
        if (ONC_CUDA(cuMemGetInfo, &left, &total) == CUDA_SUCCESS && left >= ROOM_FOR_STREAMS) {
            gpu->had_room_for_ucx = true;
        }
    }
    return gpu->had_room_for_ucx;
}

/* UCX in a peer can undo its own mappings of a freed buffer, but not ours. */
static bool can_be_mapped(const onc_pointer_t *pointer)
{
    static _Atomic uint64_t clear[REMEMBERED_BUFFERS];
    _Atomic uint64_t *known = &clear[pointer->buffer_id % REMEMBERED_BUFFERS];
    if (!pointer->exportable || *known == pointer->buffer_id) {
        return true;
    }
    if (onc_exports_obstruct(pointer)) {
        return false;
    }
    *known = pointer->buffer_id;
    return true;
}

bool ucx_survives(const onc_pointer_t *pointer)
{
    CUcontext current = NULL;
    onc_gpu_t *gpu = NULL;
    ONC_CUDA(cuCtxGetCurrent, &current);
    return current != NULL && onc_gpu_of(pointer, &gpu) == CUDA_SUCCESS && has_room(gpu) &&
           can_be_mapped(pointer);
}
