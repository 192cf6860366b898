#include "messages/staging/message.h"

#include "compat/pml.h"
#include "runtime/cuda/order.h"
#include "runtime/transfer/host_copy.h"

#include <sys/param.h>

enum {
    SMALL_BYTES = 4 << 10,  /* strict mode allows these, as it does under ob1 */
    LEAST_GUARDED_BYTES = 2 /* compat_pml_guarded_byte does not guard a count of 1 */
};

static staging_state_t end_with(staged_message_t *message, int error)
{
    message->status.MPI_ERROR = error;
    return STAGED_DONE;
}

static staging_state_t next_unless_failed(staged_message_t *message, CUresult result,
                                          staging_state_t next)
{
    if (result == CUDA_ERROR_NOT_READY) {
        return message->state;
    }
    return result == CUDA_SUCCESS ? next : end_with(message, onc_transfer_error(result));
}

static staging_state_t post(staged_message_t *message)
{
    const mca_pml_base_request_t *call = &message->super;
    block_t block = message->block;
    if (message->packed != NULL) {
        size_t bytes = block_bytes(block);
        block = (block_t){(uintptr_t)message->packed->memory,
                          staged_is_send(message) ? bytes : MAX(bytes, LEAST_GUARDED_BYTES),
                          compat_pml_guarded_byte()};
    }
    void *buffer = (void *)block.base;
    ompi_request_t *lower = NULL;
    int error = OMPI_SUCCESS;
    /* UCX uses the current context, and this need not be the thread that made the call. */
    bool switched =
        message->gpu != NULL && message->packed == NULL && onc_gpu_enter_to_launch(message->gpu);
    if (staged_is_send(message)) {
        error = compat_lower_pml.pml_isend(buffer, block.count, block.type, call->req_peer,
                                           call->req_tag, message->mode, call->req_comm, &lower);
    } else if (message->matched != NULL) {
        error =
            compat_lower_pml.pml_imrecv(buffer, block.count, block.type, &message->matched, &lower);
    } else {
        error = compat_lower_pml.pml_irecv(buffer, block.count, block.type, call->req_peer,
                                           call->req_tag, call->req_comm, &lower);
    }
    onc_gpu_leave(switched);
    if (error != OMPI_SUCCESS) {
        return end_with(message, error);
    }
    message->lower = lower;
    if (message->cancelled) {
        ompi_request_cancel(lower);
    }
    return STAGED_POSTED;
}

/* Open MPI's PMLs cancel no send, and no matched receive. */
void staged_cancel(staged_message_t *message)
{
    if (staged_is_send(message) || message->matched != NULL) {
        return;
    }
    message->cancelled = true;
    ompi_request_t *lower = message->lower;
    if (lower != NULL) {
        ompi_request_cancel(lower);
    }
}

static CUresult mark_and_take_host_memory(staged_message_t *message, const passage_t *passage)
{
    ONC_TRY(onc_gpu_of(&passage->pointer, &message->gpu));
    if (passage->kind == PASSAGE_THROUGH_HOST &&
        (message->packed = onc_pinned_take(message->gpu, block_bytes(message->block))) == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return onc_order_mark(&message->mark, message->gpu);
}

void staged_begin(staged_message_t *message, const passage_t *passage, ompi_message_t *matched,
                  bool in_turn)
{
    bool stages = passage->kind == PASSAGE_THROUGH_HOST;
    message->status = ompi_status_empty;
    message->observation = (observation_t){0};
    message->gpu = NULL;
    message->matched = matched;
    message->cancelled = false;
    message->state = STAGED_HELD;
    if (stages && staged_is_send(message)) {
        onc_send_begin(&message->observation, &message->super, block_bytes(message->block));
    }
    if (passage->kind != PASSAGE_HOST_MEMORY) {
        message->state = next_unless_failed(
            message, mark_and_take_host_memory(message, passage),
            stages && !staged_is_send(message) ? STAGED_HELD : STAGED_BEFORE_DOWNLOAD);
    }
    if (message->state == STAGED_BEFORE_DOWNLOAD && staged_step(message)) {
        onc_transfers_poll();
    }
    if (message->state == STAGED_HELD && in_turn) {
        staged_step(message);
    }
}

static staging_state_t copy_when_ready(staged_message_t *message, size_t bytes,
                                       direction_t direction, staging_state_t copying)
{
    CUresult result = onc_event_poll(&message->mark);
    if (result == CUDA_SUCCESS) {
        pinned_t *packed = message->packed;
        /* A short message for a long receive is not worth pinning all of its block. */
        bool bounces = packed->device_address == 0 && bytes < packed->capacity / 4 &&
                       packed->capacity > SMALLEST_PINNED;
        onc_end_t host =
            bounces ? end_at((uintptr_t)packed->memory, ONC_PAGEABLE) : end_in_pinned(packed, 0);
        message->transfer =
            host_transfer(message->gpu, end_of_buffer(message->block), host, bytes, direction);
        onc_transfer_submit(&message->transfer);
    }
    return next_unless_failed(message, result, copying);
}

static staging_state_t take_status(staged_message_t *message)
{
    ompi_status_public_t *status = &message->status;
    opal_atomic_rmb();
    *status = message->lower->req_status;
    if (staged_is_send(message) || message->packed == NULL || status->_cancelled != 0) {
        return STAGED_DONE;
    }
    if (status->_ucount > block_bytes(message->block)) {
        status->_ucount = block_bytes(message->block);
        status->MPI_ERROR = MPI_ERR_TRUNCATE;
    }
    /* UCX drops a message that is too long, and the pinned block then holds an older one. */
    bool arrived = status->MPI_ERROR == MPI_SUCCESS ||
                   (status->MPI_ERROR == MPI_ERR_TRUNCATE && compat_pml_is("ob1"));
    return arrived && status->_ucount > 0 ? STAGED_BEFORE_UPLOAD : STAGED_DONE;
}

static staging_state_t next_state(staged_message_t *message)
{
    if (message->state < STAGED_POSTED && message->cancelled) {
        message->status._cancelled = 1;
        return STAGED_DONE;
    }
    switch (message->state) {
    case STAGED_BEFORE_DOWNLOAD:
        if (message->packed == NULL) {
            return next_unless_failed(message, onc_event_poll(&message->mark), STAGED_HELD);
        }
        return copy_when_ready(message, block_bytes(message->block), TO_PACKED, STAGED_DOWNLOADING);
    case STAGED_DOWNLOADING:
        return next_unless_failed(message, onc_transfer_result(&message->transfer), STAGED_HELD);
    case STAGED_HELD:
        return post(message);
    case STAGED_POSTED:
        return REQUEST_COMPLETE(message->lower) ? take_status(message) : STAGED_POSTED;
    case STAGED_BEFORE_UPLOAD:
        return copy_when_ready(message, message->status._ucount, FROM_PACKED, STAGED_UPLOADING);
    case STAGED_UPLOADING:
        return next_unless_failed(message, onc_transfer_result(&message->transfer), STAGED_DONE);
    default:
        return STAGED_DONE;
    }
}

bool staged_step(staged_message_t *message)
{
    staging_state_t before = message->state;
    message->state = next_state(message);
    return message->state != before;
}

void staged_end(staged_message_t *message)
{
    message->super.req_ompi.req_status = message->status;
    onc_event_clear(&message->mark);
    if (message->packed == NULL) {
        return;
    }
    if (staged_is_send(message)) {
        onc_send_end(&message->observation, &message->super,
                     block_bytes(message->block) <= SMALL_BYTES, REASON_PML);
    }
    onc_pinned_give_back(message->packed);
    message->packed = NULL;
}
