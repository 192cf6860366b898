#include "messages/relay.h"

#include "messages/line.h"
#include "messages/marks.h"
#include "messages/neighbours.h"
#include "runtime/transfer/host_copy.h"
#include "runtime/util/limits.h"

#include <sys/param.h>

enum {
    SMALL_BYTES = SMALLEST_PINNED / 4, /* these share the transfer engine's bounce buffers */
    LEAST_GUARDED_BYTES = 2            /* compat_pml_guarded_byte does not guard a count of 1 */
};

size_t relay_eager_bytes;
bool relay_pml_asks;

static compat_pml_ability_t ability;
static bool is_ucx, is_ob1, fetches_are_cut_short;
static atomic_size_t budgeted_bytes;
static atomic_int unposted_resends;

void relay_start(compat_pml_ability_t given, bool cuts_fetches_short)
{
    ability = given;
    is_ucx = compat_pml_is("ucx");
    is_ob1 = compat_pml_is("ob1");
    relay_pml_asks = COMPAT_HAS_ACCELERATOR && !is_ucx;
    fetches_are_cut_short = cuts_fetches_short;
    relay_eager_bytes = compat_pml_eager_bytes();
    budgeted_bytes = 0;
    unposted_resends = 0;
}

bool relay_passes_device_memory(void)
{
    return ability >= COMPAT_PML_TAKES_CONTIGUOUS;
}

static bool pml_takes(const onc_pointer_t *pointer)
{
    return ability == COMPAT_PML_TAKES_ALL ||
           (ability == COMPAT_PML_TAKES_CONTIGUOUS && (!is_ucx || ucx_survives(pointer)));
}

/* One copy beats ob1's many, but only into memory that stays pinned from one message to the next.
 */
static bool fits_budget(message_t *message, size_t bytes)
{
    if (ability != COMPAT_PML_COPIES_TO_HOST || bytes <= SMALL_BYTES) {
        return true;
    }
    if (budgeted_bytes + bytes > onc_limits.pinned_bytes) {
        return false;
    }
    budgeted_bytes += message->packed.budgeted_bytes = bytes;
    return true;
}

static bool take_scratch(message_t *message, size_t bytes)
{
    packed_t *packed = &message->packed;
    uint64_t address = 0;
    if (ability != COMPAT_PML_TAKES_CONTIGUOUS || message->location.dense || bytes <= SMALL_BYTES ||
        !location_holds(&message->location, bytes) ||
        location_describe(&message->location, message->block, &message->end) != CUDA_SUCCESS ||
        onc_scratch_take(message->gpu, SCRATCH_MESSAGES, bytes, &packed->chunk, &address) !=
            CUDA_SUCCESS) {
        return false;
    }
    if (!pml_takes(&packed->chunk->pointer)) {
        onc_scratch_give_back(packed->chunk);
        packed->chunk = NULL;
        return false;
    }
    packed->address = address;
    return true;
}

static void *take_small_memory(message_t *message, size_t bytes)
{
    if (message->small_capacity < bytes) {
        free(message->small_memory);
        message->small_memory = malloc(bytes);
        message->small_capacity = message->small_memory != NULL ? bytes : 0;
    }
    return message->small_memory;
}

static void take_host_memory(message_t *message, size_t bytes)
{
    packed_t *packed = &message->packed;
    if (bytes <= SMALL_BYTES) {
        packed->address = (uintptr_t)take_small_memory(message, MAX(bytes, LEAST_GUARDED_BYTES));
        packed->is_small = true;
    } else if ((packed->pinned = onc_pinned_take(message->gpu, bytes)) != NULL) {
        packed->address = (uintptr_t)packed->pinned->memory;
    }
    if (packed->address == 0) {
        message->status.MPI_ERROR = onc_transfer_error(CUDA_ERROR_OUT_OF_MEMORY);
    }
}

/* A guard would keep a receiver on the node from fetching host memory without its sender. */
static ompi_datatype_t *type_of_packed(const message_t *message)
{
    bool is_fetched = !message_is_send(message) && message->neighbour != NULL &&
                      !message->neighbour->is_self && fetches_are_cut_short;
    return message->packed.chunk != NULL || is_fetched ? MPI_BYTE : compat_pml_guarded_byte();
}

/*
 * Sets what the PML gets. What comes from a neighbour as an ordinary message is host memory nearly
 * always, and so that is what its receive offers.
 */
static void choose_passage(message_t *message)
{
    const location_t *location = &message->location;
    size_t bytes = block_bytes(message->block);
    bool is_afar = message->neighbour == NULL && !message->direct.is_resent &&
                   !(message->call.envelope.peer == MPI_ANY_SOURCE && neighbours_are_all());
    message->below = message->block;
    if (is_afar && (location->dense || ability == COMPAT_PML_TAKES_ALL) &&
        pml_takes(&location->pointer)) {
        if (location->dense) {
            message->below = (block_t){location->bounds.low, bytes, MPI_BYTE};
        }
        return;
    }
    if (!(is_afar && take_scratch(message, bytes))) {
        if (!fits_budget(message, bytes)) {
            return;
        }
        take_host_memory(message, bytes);
    }
    message->below = (block_t){message->packed.address,
                               message_is_send(message) ? bytes : MAX(bytes, LEAST_GUARDED_BYTES),
                               type_of_packed(message)};
}

static bool gives_device_memory(const message_t *message)
{
    return message->gpu != NULL && message->packed.pinned == NULL && !message->packed.is_small;
}

/* UCX uses the current context, and this need not be the thread that made the call. */
static bool enter_for_pml(const message_t *message)
{
    return gives_device_memory(message) && onc_gpu_enter_to_launch(message->gpu);
}

/* 0 for device memory. */
static uintptr_t host_address(const message_t *message)
{
    return gives_device_memory(message) ? 0 : message->below.base;
}

static void describe_copy(message_t *message, size_t bytes, direction_t direction)
{
    packed_t *packed = &message->packed;
    onc_end_t own = packed->chunk != NULL ? message->end : end_of_buffer(message->block);
    onc_end_t other = end_at(packed->address, packed->chunk != NULL ? ONC_DEVICE : ONC_PAGEABLE);
    /* A short message for a long receive is not worth pinning all of its block. */
    if (packed->pinned != NULL &&
        (packed->pinned->device_address != 0 || bytes >= packed->pinned->capacity / 4)) {
        other = end_in_pinned(packed->pinned, 0);
    }
    packed->is_written = true;
    message->transfer = host_transfer(message->gpu, own, other, bytes, direction);
}

static void note_send_end(message_t *message, const ompi_status_public_t *status)
{
    if (status->MPI_ERROR != MPI_SUCCESS) {
        message->status.MPI_ERROR = status->MPI_ERROR;
    }
    message_end_part(message);
}

static bool post_send(message_t *message)
{
    const envelope_t *envelope = &message->call.envelope;
    bool is_resent = message->direct.is_resent;
    lower_request_t *lower = &message->lowers[is_resent];
    ompi_request_t *request = NULL;
    int error = message->status.MPI_ERROR;
    if (error == MPI_SUCCESS) {
        if (message->gpu != NULL && !is_resent) {
            neighbour_count_sent(message->neighbour, *envelope, false);
        }
        KNOWN_ON_HOST(host_address(message));
        bool switched = enter_for_pml(message);
        error = compat_lower_pml.pml_isend(
            (void *)message->below.base, message->below.count, message->below.type, envelope->peer,
            is_resent ? compat_resend_tag(message->direct.slot) : envelope->tag,
            is_resent ? MCA_PML_BASE_SEND_STANDARD : message->call.mode, envelope->comm, &request);
        onc_gpu_leave(switched);
    }
    if (is_resent) {
        GUARDED;
        neighbour_release_slot(message->neighbour, message->direct.slot);
        count_add(&unposted_resends, -1);
    }
    if (error != MPI_SUCCESS) {
        message->status.MPI_ERROR = error;
        message_end_part(message);
    } else {
        atomic_store_explicit(&lower->request, request, memory_order_relaxed);
        message_watch(message, lower, note_send_end);
    }
    return true;
}

/* A receiver that has had a message's envelope would wait for its data for ever. */
static void note_download(message_t *message, CUresult result)
{
    if (result != CUDA_SUCCESS && message->direct.is_resent) {
        onc_transfer_abort(result);
    }
    if (result != CUDA_SUCCESS) {
        message->status.MPI_ERROR = onc_transfer_error(result);
    }
}

/* Data that is sent again needs no order. Its message may be in line still, for its envelope. */
static void send_prepared(message_t *message)
{
    if (message->direct.is_resent) {
        post_send(message);
    } else {
        line_ready(message);
    }
}

static void send_downloaded(message_t *message)
{
    note_download(message, onc_transfer_result(&message->transfer));
    send_prepared(message);
}

static void end_download(onc_transfer_t *transfer, CUresult result)
{
    onc_transfer_set_result(transfer, result);
    message_defer_from_engine(message_of(transfer), send_downloaded);
}

static send_reason_t reason_for_staging(const message_t *message)
{
    if (message->reason != REASON_NONE) {
        return message->reason;
    }
    if (ability == COMPAT_PML_TAKES_CONTIGUOUS && block_bytes(message->block) <= SMALL_BYTES) {
        return REASON_SMALL;
    }
    send_reason_t reason = neighbour_is_missing(message->call.envelope);
    if (reason != REASON_NONE) {
        return reason;
    }
    return ability == COMPAT_PML_COPIES_TO_HOST ? REASON_TRANSPORT : REASON_PML;
}

/* Once the mark has been passed. True if a copy has to be made first. */
static bool prepare_send(message_t *message)
{
    choose_passage(message);
    if (!gives_device_memory(message) || !relay_passes_device_memory()) {
        message->reason = reason_for_staging(message);
    }
    note_download(message, message->status.MPI_ERROR == MPI_ERR_NO_MEM ? CUDA_ERROR_OUT_OF_MEMORY
                                                                       : message->mark.result);
    if (message->packed.address == 0 || message->status.MPI_ERROR != MPI_SUCCESS) {
        return false;
    }
    describe_copy(message, block_bytes(message->block), TO_PACKED);
    return true;
}

static void submit_download(message_t *message)
{
    static const onc_transfer_hooks_t hooks = {.ended = end_download};
    message->transfer.hooks = &hooks;
    onc_transfer_submit(&message->transfer);
}

static void send_marked(message_t *message)
{
    if (prepare_send(message)) {
        submit_download(message);
    } else {
        send_prepared(message);
    }
}

static void defer_send(message_t *message)
{
    message_defer(message, send_marked);
}

void relay_resend(message_t *message)
{
    message->direct.is_resent = true;
    count_add(&unposted_resends, 1);
    mark_await(message, defer_send);
}

bool relay_has_resends(void)
{
    return unposted_resends > 0;
}

void relay_send_later(message_t *message)
{
    message->line.post = post_send;
    GUARDED;
    mark_await(message, defer_send);
}

/* The PML starts on a message only once it has it, so the call goes as far as it quickly can. */
void relay_send(message_t *message)
{
    message->line.post = post_send;
    message->below = message->block;
    if (message->gpu != NULL && !mark_ask(message)) {
        line_enter(message);
        relay_send_later(message);
    } else if (message->gpu == NULL || !prepare_send(message)) {
        line_pass(message);
    } else if (message->packed.is_small && message->location.dense) {
        note_download(message, onc_transfer_run(&message->transfer));
        line_pass(message);
    } else {
        line_enter(message);
        submit_download(message);
        onc_transfers_poll();
    }
}

bool relay_prepare_receive(message_t *message)
{
    if (message->below.type != NULL) {
        return true;
    }
    if (message->gpu == NULL) {
        message->below = message->block;
        return true;
    }
    choose_passage(message);
    return message->packed.address != 0 || message->status.MPI_ERROR != MPI_SUCCESS ||
           ability == COMPAT_PML_COPIES_TO_HOST || mark_ask(message);
}

void relay_post_receive(message_t *message, lower_request_t *lower, int peer, int tag,
                        void (*ended)(message_t *message, const ompi_status_public_t *status))
{
    block_t block = message->below;
    ompi_request_t *request = NULL;
    ompi_status_public_t failed = ompi_status_empty;
    failed.MPI_ERROR = message->status.MPI_ERROR;
    if (failed.MPI_ERROR == MPI_SUCCESS) {
        KNOWN_ON_HOST(host_address(message));
        bool switched = enter_for_pml(message);
        failed.MPI_ERROR =
            message->matched != NULL
                ? compat_lower_pml.pml_imrecv((void *)block.base, block.count, block.type,
                                              &message->matched, &request)
                : compat_lower_pml.pml_irecv((void *)block.base, block.count, block.type, peer, tag,
                                             message->call.envelope.comm, &request);
        onc_gpu_leave(switched);
    }
    if (failed.MPI_ERROR != MPI_SUCCESS) {
        ended(message, &failed);
        return;
    }
    /* A thread that cancels it meanwhile sees the request, or is seen here. */
    if (opal_using_threads()) {
        lower->request = request;
    } else {
        atomic_store_explicit(&lower->request, request, memory_order_release);
    }
    if (message->cancelled && lower == message->lowers) {
        relay_cancel(message);
    }
    message_watch(message, lower, ended);
}

void relay_cancel(message_t *message)
{
    ompi_request_t *request = message->lowers[0].request;
    if (request != NULL && !compat_request_is_complete(request) &&
        !atomic_exchange(&message->has_cancelled_lower, true)) {
        ompi_request_cancel(request);
    }
}

static void receive_uploaded(message_t *message)
{
    CUresult result = onc_transfer_result(&message->transfer);
    if (result != CUDA_SUCCESS) {
        message_fail(message, result);
    } else {
        message_end_part(message);
    }
}

static void end_upload(onc_transfer_t *transfer, CUresult result)
{
    onc_transfer_set_result(transfer, result);
    message_defer_from_engine(message_of(transfer), receive_uploaded);
}

static void submit_upload(message_t *message)
{
    static const onc_transfer_hooks_t hooks = {.ended = end_upload};
    message->transfer.hooks = &hooks;
    if (message->mark.result == CUDA_SUCCESS) {
        onc_transfer_submit(&message->transfer);
    } else {
        end_upload(&message->transfer, message->mark.result);
    }
}

void relay_deliver(message_t *message)
{
    ompi_status_public_t *status = &message->status;
    size_t room = block_bytes(message->block);
    if (message->packed.address != 0 && status->_cancelled == 0 && status->_ucount > room) {
        status->MPI_ERROR = MPI_ERR_TRUNCATE;
    }
    /* UCX drops a message that is too long, and our memory then holds an older one. */
    bool has_arrived =
        status->MPI_ERROR == MPI_SUCCESS || (status->MPI_ERROR == MPI_ERR_TRUNCATE && is_ob1);
    if (message->packed.address == 0 || status->_cancelled != 0 || status->_ucount == 0 ||
        !has_arrived) {
        message_end_part(message);
        return;
    }
    describe_copy(message, MIN(status->_ucount, room), FROM_PACKED);
    GUARDED;
    mark_await(message, submit_upload);
}

void relay_give_back(message_t *message)
{
    packed_t *packed = &message->packed;
    if (packed->budgeted_bytes > 0) {
        budgeted_bytes -= packed->budgeted_bytes;
    }
    if (packed->pinned != NULL) {
        (packed->is_written ? onc_pinned_give_back : onc_pinned_give_back_unused)(packed->pinned);
    }
    if (packed->chunk != NULL) {
        onc_scratch_give_back(packed->chunk);
    }
}
