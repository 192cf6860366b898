/* Moves the current window between a rank's own buffer and the scratch that stands in for it. */
#include "collectives/core/packing.h"
#include "collectives/plan/steps.h"

CUresult bounce(operation_t *op, bool output)
{
    const view_t *view = output ? &op->run.post.output.view : &op->run.post.input.view;
    const side_t *side = output ? &op->buffers.output.side : &op->buffers.input.side;
    if (!view->in_scratch) {
        return CUDA_SUCCESS;
    }
    bool reduces = patterns[op->call.kind].reduces;
    window_t window = op->run.program.work.window;
    CUresult result = CUDA_SUCCESS;
    launcher_t launcher;
    bool switched = onc_gpu_enter(op->run.gpu);
    /* The reduction of one source is a copy that leaves gaps alone. */
    launcher_open(&launcher, op->run.gpu, ONC_STREAM_KERNELS,
                  reduces && element_has_gap(op->reduction.element) ? &op->reduction : NULL);
    for (int i = 0; result == CUDA_SUCCESS && i < side->blocks; i++) {
        block_t block = side_block(side, i);
        piece_t piece = view_piece(view, i, window, window);
        uint64_t first = piece.position - view->origin;
        if (piece.bytes > 0 && (reduces || block_is_dense(block))) {
            uint64_t own = block_start(block) + first;
            launcher_add_copy(&launcher, piece.bytes, output ? piece.address : own,
                              output ? own : piece.address);
        } else if (piece.bytes > 0) {
            result = packing_enqueue(op->run.gpu, ONC_STREAM_KERNELS, block, first, piece.bytes,
                                     piece.address, output ? FROM_PACKED : TO_PACKED);
        }
    }
    result = result == CUDA_SUCCESS ? launcher_close(&launcher, 0) : result;
    onc_gpu_leave(switched);
    return result;
}
