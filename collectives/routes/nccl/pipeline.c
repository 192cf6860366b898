/* Overlaps a leader's kernels for its group with NCCL's work between the GPUs. */
#include "collectives/routes/nccl/program.h"
#include "runtime/cuda/order.h"
#include "runtime/memory/scratch.h"

#include <sys/param.h>

uint64_t program_chunk_bytes(int buffers)
{
    return onc_scratch_share(2 * buffers);
}

/* Also after a failure, so that the end of the program's stream is the end of all its work. */
static void follow(program_t *program, onc_stream_t stream, onc_stream_t earlier)
{
    CUresult result =
        stream != earlier ? onc_stream_follow(program->work.gpu, stream, earlier) : CUDA_SUCCESS;
    program->cuda_result = program_is_ok(program) ? result : program->cuda_result;
}

static void launch(program_t *program, onc_stream_t stream, span_t chunk, int turn,
                   void (*add)(program_t *program, launcher_t *launcher, span_t chunk, int turn))
{
    launcher_t launcher;
    if (add != NULL) {
        program_open_on(program, &launcher, stream);
        add(program, &launcher, chunk, turn);
        program_close(program, &launcher);
    }
}

void program_pipeline(program_t *program, const pipeline_t *steps, span_t range, uint64_t chunk)
{
    onc_stream_t own = program->work.stream;
    onc_stream_t side = range.end - range.begin > chunk ? ONC_STREAM_NCCL_SIDE : own;
    span_t last = {range.begin, range.begin};
    int turn = 0;
    follow(program, side, own);
    for (; last.end < range.end && program_is_ok(program); turn = 1 - turn) {
        span_t next = {last.end, MIN(last.end + chunk, range.end)};
        launch(program, side, next, turn, steps->before);
        follow(program, own, side);
        follow(program, side, own);
        steps->between(program, next, turn);
        launch(program, side, last, 1 - turn, last.end > range.begin ? steps->after : NULL);
        last = next;
    }
    follow(program, own, side);
    launch(program, own, last, 1 - turn, last.end > range.begin ? steps->after : NULL);
}
