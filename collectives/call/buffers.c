#include "collectives/call/buffers.h"

static atomic_bool has_had_device_buffers;

/*
 * A rank with nothing to send or receive shows by its pointers which memory the program uses. If
 * they are NULL, its earlier calls must tell.
 */
static bool names_only_host_memory(const buffers_t *buffers)
{
    const side_t *sides[] = {&buffers->input.side, &buffers->output.side};
    bool named = false;
    for (int i = 0; i < 2; i++) {
        if (sides[i]->blocks > 0 && sides[i]->buffer != NULL) {
            if (onc_pointer_on_device(sides[i]->buffer, NULL)) {
                return false;
            }
            named = true;
        }
    }
    return named || !has_had_device_buffers;
}

static overlap_t find_overlap(const buffers_t *buffers, const call_t *call)
{
    const residence_t *input = &buffers->input.residence;
    const residence_t *output = &buffers->output.residence;
    const pattern_t *pattern = &patterns[call->kind];
    if (call->in_place) {
        return OVERLAP_IN_PLACE;
    }
    if (input->memory != MEMORY_DEVICE || output->memory != MEMORY_DEVICE ||
        OMPI_COMM_IS_INTER(call->comm)) {
        return OVERLAP_NONE;
    }
    bool apart = input->one_allocation && output->one_allocation &&
                 input->pointer.base != output->pointer.base;
    bool copied = !pattern->reduces && !(input->dense && output->dense);
    return apart || copied ? OVERLAP_NONE
                           : overlap_find(call, &buffers->input.side, &buffers->output.side);
}

void buffers_locate(buffers_t *buffers, const call_t *call)
{
    buffers->input.side = call_input(call);
    buffers->output.side = call_output(call);
    residence_find(&buffers->input.side, &buffers->input.residence);
    residence_find(&buffers->output.side, &buffers->output.residence);
    memory_t input = buffers->input.residence.memory;
    memory_t output = buffers->output.residence.memory;
    buffers->on_host = input == MEMORY_HOST || output == MEMORY_HOST ||
                       buffers->input.residence.mixed || buffers->output.residence.mixed;
    buffers->on_device = input == MEMORY_DEVICE || output == MEMORY_DEVICE;
    if (buffers->on_device && !has_had_device_buffers) {
        has_had_device_buffers = true;
    }
    if (input == MEMORY_NONE && output == MEMORY_NONE) {
        buffers->on_host = !onc_driver_started() || names_only_host_memory(buffers);
    }
    buffers->overlap = find_overlap(buffers, call);
    buffers->input.gpu = NULL;
    buffers->output.gpu = NULL;
}

CUresult buffers_find_gpus(buffers_t *buffers)
{
    buffer_t *input = &buffers->input;
    buffer_t *output = &buffers->output;
    if (input->residence.memory == MEMORY_DEVICE) {
        ONC_TRY(onc_gpu_of(&input->residence.pointer, &input->gpu));
    }
    if (output->residence.memory != MEMORY_DEVICE) {
        return CUDA_SUCCESS;
    }
    if (input->gpu != NULL && input->gpu->context == output->residence.pointer.context &&
        !output->residence.pointer.needs_sync_memops) {
        output->gpu = input->gpu;
        return CUDA_SUCCESS;
    }
    return onc_gpu_of(&output->residence.pointer, &output->gpu);
}
