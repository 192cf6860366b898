#include "collectives/routes/staged/stage.h"

#include "collectives/call/residence.h"
#include "runtime/transfer/host_copy.h"

enum {
    LARGEST_BY_KERNEL = 32 << 10
};

int stage_open(stage_t *stage, const call_t *call, onc_gpu_t *send_gpu, onc_gpu_t *receive_gpu)
{
    bool for_op = patterns[call->kind].reduces;
    *stage = (stage_t){.host_call = *call, .output = call_output(call)};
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
    size_t blocks = (size_t)side_joined(&stage->send.device).blocks +
                    (size_t)side_joined(&call->receive).blocks;
    stage->transfers =
        blocks <= 2 ? stage->first_transfers : malloc(blocks * sizeof(onc_transfer_t));
    return stage->transfers != NULL ? error : MPI_ERR_NO_MEM;
}

static bool reads_receive_buffer(const stage_t *stage)
{
    return stage->host_call.in_place || stage->host_call.kind == KIND_REDUCE_LOCAL ||
           stage->may_have_room;
}

static onc_memory_t memory_of(const side_t *side, block_t block)
{
    onc_pointer_t pointer;
    if (residence_may_be_mixed(side, block)) {
        return ONC_ANYWHERE;
    }
    return block_is_dense(block) && onc_pointer_on_device((void *)block_start(block), &pointer) &&
                   pointer.managed
               ? ONC_MANAGED
               : ONC_DEVICE;
}

static void submit_blocks(stage_t *stage, const side_t *side, const mirror_t *mirror,
                          direction_t direction)
{
    if (mirror->has_gaps && side->count > 0) {
        onc_transfer_t *transfer = &stage->transfers[stage->started++];
        *transfer = mirror_transfer_with_gaps(mirror, side->count, direction);
        onc_transfer_submit(transfer);
        return;
    }
    pinned_t *packed = mirror->packed;
    side_t joined = side_joined(side);
    size_t offset = 0;
    for (int i = 0; packed != NULL && i < joined.blocks; i++) {
        block_t block = side_block(&joined, i);
        size_t bytes = block_bytes(block);
        if (bytes > 0 && !side_lacks(&joined, i)) {
            onc_memory_t memory = memory_of(&joined, block);
            onc_transfer_t *transfer = &stage->transfers[stage->started++];
            *transfer = host_transfer(packed->gpu, end_of_block(block, memory),
                                      end_in_pinned(packed, offset), bytes, direction);
            transfer->by_kernel = stage->may_use_kernel && packed->bytes <= LARGEST_BY_KERNEL;
            onc_transfer_submit(transfer);
        }
        offset += bytes;
    }
}

void stage_download(stage_t *stage)
{
    stage->started = stage->ended = 0;
    submit_blocks(stage, &stage->send.device, &stage->send, TO_PACKED);
    if (reads_receive_buffer(stage)) {
        submit_blocks(stage, &stage->receive.device, &stage->receive, TO_PACKED);
    }
    onc_transfers_poll();
}

void stage_spread(stage_t *stage)
{
    mirror_convert(&stage->send, stage->send.host.count, FROM_PACKED);
    if (reads_receive_buffer(stage)) {
        mirror_convert(&stage->receive, stage->receive.host.count, FROM_PACKED);
    }
}

void stage_upload(stage_t *stage)
{
    stage->started = stage->ended = 0;
    if (stage->output.blocks > 0) {
        mirror_convert(&stage->receive, stage->output.count, TO_PACKED);
        submit_blocks(stage, &stage->output, &stage->receive, FROM_PACKED);
        onc_transfers_poll();
    }
}

CUresult stage_poll(stage_t *stage)
{
    if (stage->ended < stage->started) {
        onc_transfers_poll();
    }
    CUresult result = CUDA_SUCCESS;
    while (result == CUDA_SUCCESS && stage->ended < stage->started) {
        result = onc_transfer_result(&stage->transfers[stage->ended]);
        stage->ended += result != CUDA_ERROR_NOT_READY;
    }
    return result;
}

void stage_close(stage_t *stage)
{
    while (stage->ended < stage->started) {
        stage_poll(stage);
    }
    if (stage->transfers != stage->first_transfers) {
        free(stage->transfers);
        stage->transfers = NULL;
    }
    /* In this order the next call gets the same blocks, and so the same graphs. */
    mirror_close(&stage->receive);
    mirror_close(&stage->send);
}
