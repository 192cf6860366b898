#include "collectives/plan/buffers.h"

void buffers_locate(buffers_t *buffers, const call_t *call)
{
    buffers->input.side = call_input(call);
    buffers->output.side = call_output(call);
    residence_find(&buffers->input.side, &buffers->input.residence);
    residence_find(&buffers->output.side, &buffers->output.residence);
    memory_t input = buffers->input.residence.memory;
    memory_t output = buffers->output.residence.memory;
    buffers->on_host = input == MEMORY_HOST || output == MEMORY_HOST;
    buffers->on_device = input == MEMORY_DEVICE || output == MEMORY_DEVICE;
    buffers->input.gpu = NULL;
    buffers->output.gpu = NULL;
}

CUresult buffers_find_gpus(buffers_t *buffers)
{
    buffer_t *input = &buffers->input;
    buffer_t *output = &buffers->output;
    CUresult result = CUDA_SUCCESS;
    if (input->residence.memory == MEMORY_DEVICE) {
        result = onc_gpu_of(&input->residence.pointer, &input->gpu);
    }
    if (result != CUDA_SUCCESS || output->residence.memory != MEMORY_DEVICE) {
        return result;
    }
    if (input->gpu != NULL && input->gpu->context == output->residence.pointer.context) {
        output->gpu = input->gpu;
        return CUDA_SUCCESS;
    }
    return onc_gpu_of(&output->residence.pointer, &output->gpu);
}
