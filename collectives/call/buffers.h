/* What one rank brings to a call, and where it is. */
#ifndef ONC_CALL_BUFFERS_H
#define ONC_CALL_BUFFERS_H

#include "collectives/call/call.h"
#include "collectives/call/overlap.h"
#include "collectives/call/residence.h"
#include "runtime/cuda/gpu.h"

typedef struct {
    side_t side;
    residence_t residence;
    onc_gpu_t *gpu; /* NULL unless it is device memory */
} buffer_t;

typedef struct {
    buffer_t input, output;
    bool on_host, on_device; /* whether any of the data is there */
    overlap_t overlap;       /* of device buffers */
} buffers_t;

/* Leaves the GPUs unset. */
void buffers_locate(buffers_t *buffers, const call_t *call);

CUresult buffers_find_gpus(buffers_t *buffers);

/* The input's, or else the output's. */
static inline onc_gpu_t *buffers_gpu(const buffers_t *buffers)
{
    return buffers->input.gpu != NULL ? buffers->input.gpu : buffers->output.gpu;
}

static inline bool buffer_may_be_managed(const buffer_t *buffer)
{
    const residence_t *residence = &buffer->residence;
    return residence->memory == MEMORY_DEVICE &&
           (residence->pointer.managed || !residence->one_allocation);
}

/* Whether either is. */
static inline bool buffers_are_managed(const buffers_t *buffers)
{
    const residence_t *input = &buffers->input.residence;
    const residence_t *output = &buffers->output.residence;
    return (input->memory == MEMORY_DEVICE && input->pointer.managed) ||
           (output->memory == MEMORY_DEVICE && output->pointer.managed);
}

static inline bool buffers_out_of_range(const buffers_t *buffers)
{
    return buffers->input.residence.out_of_range || buffers->output.residence.out_of_range;
}

#endif
