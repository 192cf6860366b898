#include "collectives/mca/managed.h"

#include "runtime/cuda/managed.h"
#include "runtime/cuda/order.h"

#include <string.h>

static bool would_be_staged(const call_t *call)
{
    const pattern_t *pattern = &patterns[call->kind];
    const proposal_t unexportable = {.flags = PROPOSAL_UNEXPORTABLE};
    size_t bytes = call->common_bytes;
    return call->form == FORM_BLOCKING && pattern->reduces && !pattern->scatters_result &&
           call->kind != KIND_REDUCE_LOCAL && !OMPI_COMM_IS_INTER(call->comm) &&
           bytes <= TINY_MANAGED_BYTES && bytes < least_through_scratch(&unexportable, &settings) &&
           !settings_insist_on_gpu(&settings) && ompi_datatype_is_predefined(call->send.type) &&
           call->send.type->super.size == (size_t)type_extent(call->send.type);
}

static bool is_within_reach(const buffer_t *buffer, const onc_gpu_t *current)
{
    const residence_t *residence = &buffer->residence;
    onc_gpu_t *gpu = NULL;
    return residence->memory != MEMORY_DEVICE ||
           (residence->pointer.managed && !residence->out_of_range &&
            onc_gpu_of(&residence->pointer, &gpu) == CUDA_SUCCESS && gpu == current &&
            onc_managed_is_on_host((uintptr_t)buffer->side.buffer, side_bytes(&buffer->side)));
}

static bool default_stream_is_idle(onc_gpu_t *gpu)
{
    onc_event_t mark = {0};
    bool is_idle =
        onc_order_mark(&mark, gpu) == CUDA_SUCCESS && onc_event_poll(&mark) == CUDA_SUCCESS;
    onc_event_clear(&mark);
    return is_idle;
}

bool managed_copy_in(managed_copy_t *copy, const call_t *call, const buffers_t *buffers)
{
    onc_gpu_t *gpu = NULL;
    if (!buffers_are_managed(buffers) || !would_be_staged(call) ||
        onc_gpu_current(&gpu) != CUDA_SUCCESS || !gpu->shares_managed_memory ||
        !is_within_reach(&buffers->input, gpu) || !is_within_reach(&buffers->output, gpu) ||
        !default_stream_is_idle(gpu)) {
        return false;
    }
    copy->call = *call;
    copy->call.receive.buffer = copy->receive;
    if (!call->in_place) {
        copy->call.send.buffer = copy->send;
    }
    const side_t *input = &buffers->input.side;
    memcpy(call->in_place ? copy->receive : copy->send, input->buffer, side_bytes(input));
    return true;
}

void managed_copy_out(const managed_copy_t *copy, const buffers_t *buffers)
{
    const side_t *output = &buffers->output.side;
    if (output->blocks > 0) {
        memcpy((void *)output->buffer, copy->receive, side_bytes(output));
    }
}
