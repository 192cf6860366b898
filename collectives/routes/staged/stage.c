#include "collectives/routes/staged/stage.h"

#include "collectives/routes/staged/transfer.h"

int stage_open(stage_t *stage, const call_t *call, onc_gpu_t *send_gpu, onc_gpu_t *receive_gpu)
{
    bool for_op = patterns[call->kind].reduces;
    *stage = (stage_t){.open = true, .host_call = *call, .output = call_output(call)};
    /* In place, libnbc's Alltoallv and Alltoallw hang on an empty block; the messages are alike. */
    if (call->in_place && patterns[call->kind].uneven && patterns[call->kind].sends_each &&
        call->form != FORM_BLOCKING && receive_gpu != NULL) {
        stage->host_call.send = call->receive;
        stage->host_call.in_place = false;
        send_gpu = receive_gpu;
    }
    int error = mirror_open(&stage->send, &stage->host_call.send, send_gpu, for_op);
    if (error == MPI_SUCCESS) {
        error = mirror_open(&stage->receive, &call->receive, receive_gpu, for_op);
    }
    stage->host_call.send = stage->send.host;
    stage->host_call.receive = stage->receive.host;
    return error;
}

static bool reads_receive_buffer(const stage_t *stage)
{
    return stage->host_call.in_place || stage->host_call.kind == KIND_REDUCE_LOCAL ||
           stage->may_have_room;
}

CUresult stage_download(stage_t *stage)
{
    mirror_t *mirrors[] = {&stage->send, &stage->receive};
    int count = reads_receive_buffer(stage) ? 2 : 1;
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; result == CUDA_SUCCESS && i < count; i++) {
        if (mirrors[i]->packed != NULL) {
            result = transfer_start(&mirrors[i]->device, mirrors[i]->packed, TO_PACKED,
                                    stage->may_use_kernel, &stage->events[i]);
        }
    }
    return result;
}

void stage_spread(stage_t *stage)
{
    mirror_spread(&stage->send);
    if (reads_receive_buffer(stage)) {
        mirror_spread(&stage->receive);
    }
}

CUresult stage_upload(stage_t *stage)
{
    if (stage->receive.packed == NULL || stage->output.blocks == 0) {
        return CUDA_SUCCESS;
    }
    mirror_unspread(&stage->receive, stage->output.count);
    return transfer_start(&stage->output, stage->receive.packed, FROM_PACKED, stage->may_use_kernel,
                          &stage->events[1]);
}

CUresult stage_poll(stage_t *stage)
{
    CUresult result = onc_event_poll(&stage->events[0]);
    return result == CUDA_SUCCESS ? onc_event_poll(&stage->events[1]) : result;
}

void stage_close(stage_t *stage)
{
    if (!stage->open) {
        return;
    }
    for (int i = 0; i < 2; i++) {
        while (onc_event_poll(&stage->events[i]) == CUDA_ERROR_NOT_READY) {
        }
    }
    /* In this order the next call gets the same blocks, and so the same graphs. */
    mirror_close(&stage->receive);
    mirror_close(&stage->send);
    stage->open = false;
}
