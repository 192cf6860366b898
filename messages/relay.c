#include "messages/relay.h"

#include "messages/direct.h"
#include "messages/foresight.h"
#include "messages/line.h"
#include "messages/marks.h"
#include "messages/passage.h"

#include <sys/param.h>

size_t relay_eager_bytes;
bool relay_pml_asks;

static bool is_ob1;
static atomic_int unposted_resends, short_downloads;

void relay_start(compat_pml_ability_t given, bool cuts_fetches_short)
{
    passage_start(given, cuts_fetches_short);
    is_ob1 = compat_pml_is("ob1");
    relay_pml_asks = COMPAT_HAS_ACCELERATOR && !compat_pml_is("ucx");
    relay_eager_bytes = compat_pml_eager_bytes();
    unposted_resends = short_downloads = 0;
}

/* UCX uses the current context, and this need not be the thread that made the call. */
static bool enter_for_pml(const message_t *message)
{
    return passage_is_on_device(message) && onc_gpu_enter_to_launch(message->gpu);
}

/* 0 for device memory. */
static uintptr_t host_address(const message_t *message)
{
    return passage_is_on_device(message) ? 0 : message->below.base;
}

/* Only those that end without a receive can be made to wait for each other. */
static bool waits_only_for_transport(const message_t *message)
{
    const size_t longest_header = 128;
    const size_t least_eager_limit = 4 << 10; /* among the transports, except btl/self */
    return is_ob1 && message->gpu != NULL && message->neighbour != NULL &&
           !message->neighbour->is_self && !message->direct.is_resent &&
           message->call.mode != MCA_PML_BASE_SEND_SYNCHRONOUS &&
           block_bytes(message->block) + longest_header <=
               MIN(relay_eager_bytes, least_eager_limit);
}

static void note_send_end(message_t *message, const ompi_status_public_t *status)
{
    if (waits_only_for_transport(message)) {
        count_add(&message->neighbour->waiting_sends, -1);
    }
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
    bool is_counted = waits_only_for_transport(message);
    if (is_counted && send_is_held_back(message)) {
        return false;
    }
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
        if (is_counted) {
            count_add(&message->neighbour->waiting_sends, 1);
        }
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
    progress_show_presence();
    send_prepared(message);
}

static bool is_short(const message_t *message)
{
    return message->gpu != NULL && message->neighbour == NULL &&
           block_bytes(message->block) <= SHORT_BYTES;
}

static void end_download(onc_transfer_t *transfer, CUresult result)
{
    bool was_counted = is_short(message_of(transfer));
    onc_transfer_set_result(transfer, result);
    message_defer_from_engine(message_of(transfer), send_downloaded);
    short_downloads -= was_counted;
}

/* True if a copy has to be made first. */
static bool prepare_send(message_t *message)
{
    passage_choose(message);
    if (!passage_is_on_device(message) || !passage_may_be_on_device()) {
        message->reason = passage_reason_for_staging(message);
    }
    note_download(message, message->status.MPI_ERROR == MPI_ERR_NO_MEM ? CUDA_ERROR_OUT_OF_MEMORY
                                                                       : message->mark.result);
    if (message->packed.address == 0 || message->status.MPI_ERROR != MPI_SUCCESS) {
        return false;
    }
    passage_describe_copy(message, block_bytes(message->block), TO_PACKED);
    return true;
}

static void submit_download(message_t *message)
{
    static const onc_transfer_hooks_t hooks = {.ended = end_download};
    message->transfer.hooks = &hooks;
    short_downloads += is_short(message);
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

static void send_after_copy(message_t *message)
{
    while (onc_transfer_result(&message->transfer) == CUDA_ERROR_NOT_READY) {
        onc_transfers_poll_unattended();
    }
    send_downloaded(message);
}

static void defer_send_after_copy(message_t *message)
{
    message_defer(message, send_after_copy);
}

static bool is_small_and_dense(const message_t *message)
{
    return message->location.dense && block_bytes(message->block) <= SMALL_BYTES;
}

/* With no other such copy or thread in its way, the engine launches it within the call. */
static bool may_copy_before_asking(const message_t *message)
{
    if (message->gpu == NULL || passage_may_be_on_device() || opal_using_threads() ||
        line_has_sends()) {
        return false;
    }
    GUARDED;
    return !mark_is_passed(message) && is_small_and_dense(message);
}

/*
 * The copy waits for the default stream on the GPU, so that it runs while we ask about that. False
 * if the message has failed.
 */
static bool copy_before_asking(message_t *message)
{
    GUARDED;
    if (!prepare_send(message)) {
        return false;
    }
    message->transfer.order = ONC_IN_STREAM_ORDER;
    message->transfer.unattended = true;
    onc_transfer_submit(&message->transfer);
    onc_transfers_poll_unattended();
    /* The new mark also covers what other threads have launched ahead of the copy. */
    mark_withdraw(message);
    mark_take(message, false);
    return true;
}

static void send_small(message_t *message)
{
    line_enter(message);
    if (!copy_before_asking(message)) {
        line_ready(message);
    } else if (mark_ask(message)) {
        send_after_copy(message);
    } else {
        GUARDED;
        mark_await(message, defer_send_after_copy);
    }
}

/* The PML starts on a message only once it has it, so the call goes as far as it quickly can. */
static void send_alone(message_t *message)
{
    if (may_copy_before_asking(message)) {
        send_small(message);
    } else if (message->gpu != NULL && !mark_ask(message)) {
        line_enter(message);
        relay_send_later(message);
    } else if (message->gpu == NULL || !prepare_send(message)) {
        line_pass(message);
    } else if (is_small_and_dense(message)) {
        note_download(message, onc_transfer_run(&message->transfer));
        line_pass(message);
    } else {
        line_enter(message);
        submit_download(message);
        onc_transfers_poll();
    }
}

/*
 * One question settles the marks of all that have waited, and one launch downloads them. The halo
 * is complete after the last of a run, so its copies within the node start meanwhile.
 */
static void send_waiting(message_t *latest, send_place_t place)
{
    if (place == SEND_WAITS || !mark_ask(latest)) {
        return;
    }
    messages_run_deferred();
    while (short_downloads > 0) {
        onc_transfers_poll();
        if (place == SEND_IS_LAST && burst.has_receives) {
            progress_within_node();
        }
    }
    messages_run_deferred();
}

/* Unless a later send takes it along, the PML gets it within the call, as it would without us. */
static void send_short(message_t *message)
{
    send_place_t place = foresight_enter(message);
    if (place == SEND_IS_ALONE && is_small_and_dense(message)) {
        send_alone(message);
    } else {
        line_enter(message);
        relay_send_later(message);
        send_waiting(message, place);
    }
    foresight_leave();
}

void relay_end_run(message_t *last)
{
    if (line_has_sends()) {
        send_waiting(last, SEND_IS_LAST);
    }
}

void relay_send(message_t *message)
{
    message->line.post = post_send;
    message->below = message->block;
    if (is_short(message)) {
        send_short(message);
    } else {
        send_alone(message);
    }
}

/*
 * The PML does nothing for a small receive before its next progress. So those of a halo wait until
 * then, and share one question about the default stream.
 */
static bool may_wait_for_poll(const message_t *message)
{
    const unsigned longest_halo = 64; /* later calls search the line */
    GUARDED;
    return !message->call.blocking && !message->was_matched && burst.calls <= longest_halo &&
           block_bytes(message->block) <= SMALL_BYTES && !mark_is_passed(message);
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
    passage_choose(message);
    return message->packed.address != 0 || message->status.MPI_ERROR != MPI_SUCCESS ||
           (passage_ability() == COMPAT_PML_COPIES_TO_HOST && !message->packed.is_piped) ||
           (!may_wait_for_poll(message) && mark_ask(message));
}

static int give_receive_to_pml(message_t *message, int peer, int tag, ompi_request_t **request)
{
    block_t block = message->below;
    KNOWN_ON_HOST(host_address(message));
    bool switched = enter_for_pml(message);
    int error = message->matched != NULL
                    ? compat_lower_pml.pml_imrecv((void *)block.base, block.count, block.type,
                                                  &message->matched, request)
                    : compat_lower_pml.pml_irecv((void *)block.base, block.count, block.type, peer,
                                                 tag, message->call.envelope.comm, request);
    onc_gpu_leave(switched);
    return error;
}

void relay_post_receive(message_t *message, lower_request_t *lower, int peer, int tag,
                        void (*ended)(message_t *message, const ompi_status_public_t *status))
{
    ompi_request_t *request = NULL;
    ompi_status_public_t failed = ompi_status_empty;
    failed.MPI_ERROR = give_receive_to_pml(message, peer, tag, &request);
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
    passage_describe_copy(message, MIN(status->_ucount, room), FROM_PACKED);
    GUARDED;
    mark_await(message, submit_upload);
}
