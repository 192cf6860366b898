#include "runtime/transfer/takeover_bfloat16.h"

#include "runtime/datatype/reduction.h"
#include "runtime/datatype/totals.h"
#include "runtime/transfer/takeover.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    STEP = 1 << 18 /* elements, whose totals takeover_write can take at once */
};

/* The elements of a task that are being worked on. */
typedef struct {
    onc_gpu_t *gpu;
    reduction_t reduction;
    uint64_t offset;
    size_t count;
    uint32_t totals[2][STEP];
    uint16_t numbers[STEP];
} bfloat16_step_t;

static CUresult read_totals(bfloat16_step_t *step, uint64_t source, uint32_t *totals)
{
    source += step->offset;
    if (holds_totals(source)) {
        return takeover_read(step->gpu, totals, address_of_totals(source),
                             step->count * sizeof *totals);
    }
    ONC_TRY(takeover_read(step->gpu, step->numbers, source, step->count * sizeof(uint16_t)));
    onc_totals_widen(step->reduction.op, step->numbers, totals, step->count);
    return CUDA_SUCCESS;
}

static CUresult write_totals(bfloat16_step_t *step, uint64_t target, const uint32_t *totals)
{
    if (target == 0) {
        return CUDA_SUCCESS;
    }
    target += step->offset;
    if (holds_totals(target)) {
        return takeover_write(step->gpu, address_of_totals(target), totals,
                              step->count * sizeof *totals);
    }
    onc_totals_narrow(step->reduction.op, totals, step->numbers, step->count);
    return takeover_write(step->gpu, target, step->numbers, step->count * sizeof(uint16_t));
}

/* Source i is read before target i - 1 is written, since they may be the same. */
static CUresult fold_step(bfloat16_step_t *step, const task_t *task, const uint64_t *addresses)
{
    const uint64_t *sources = addresses + task->first_source;
    const uint64_t *targets = addresses + task->first_target;
    bool scans = task->fold == FOLD_PREFIX;
    uint32_t *total = step->totals[0];
    ONC_TRY(read_totals(step, sources[0], total));
    for (unsigned i = 1; i < task->sources; i++) {
        uint32_t *next = step->totals[i % 2];
        ONC_TRY(read_totals(step, sources[i], next));
        ONC_TRY(write_totals(step, scans ? targets[i - 1] : 0, total));
        reduction_apply(onc_totals_reduction(step->reduction), total, next,
                        step->count * sizeof *next);
        total = next;
    }
    for (unsigned i = scans ? task->targets - 1U : 0; i < task->targets; i++) {
        ONC_TRY(write_totals(step, targets[i], total));
    }
    return CUDA_SUCCESS;
}

CUresult takeover_bfloat16(onc_gpu_t *gpu, const reduction_t *reduction, const task_t *task,
                           const uint64_t *addresses)
{
    bfloat16_step_t *step = malloc(sizeof *step);
    if (step == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    step->gpu = gpu;
    step->reduction = *reduction;
    CUresult result = CUDA_SUCCESS;
    for (step->offset = 0; result == CUDA_SUCCESS && step->offset < task->bytes;
         step->offset += STEP * sizeof(uint16_t)) {
        step->count = MIN(STEP, (task->bytes - step->offset) / sizeof(uint16_t));
        result = fold_step(step, task, addresses);
    }
    free(step);
    return result;
}
