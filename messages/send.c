/* The sender's side: tells the receiver where a message lies, and waits for it to be copied. */
#include "messages/direct.h"

#include "messages/line.h"
#include "messages/marks.h"
#include "messages/relay.h"
#include "messages/source.h"
#include "messages/unclaimed.h"

enum {
    /* Blocking eager sends that go through the host after a lone one has been taken back. */
    EAGER_BACKOFF = 15,
    /* ob1 takes time for each that waits for its transport, and mixes up more than 65,535. */
    MOST_WAITING_SENDS = 64
};

static struct message_list without_room = TAILQ_HEAD_INITIALIZER(without_room); /* for a fragment */
static struct message_list without_slot = TAILQ_HEAD_INITIALIZER(without_slot);
static struct message_list held_back = TAILQ_HEAD_INITIALIZER(held_back); /* ordinary ones */
static worklist_t copied;
static atomic_int open_sends, open_eager_sends;

static bool is_eager(const message_t *message)
{
    return block_bytes(message->block) <= relay_eager_bytes &&
           message->call.mode != MCA_PML_BASE_SEND_SYNCHRONOUS;
}

/* Further messages then wait, as those from the host do once the transport is full. */
static bool is_congested(const neighbour_t *receiver)
{
    return receiver->waiting_sends >= MOST_WAITING_SENDS;
}

bool send_is_held_back(message_t *message)
{
    if (!is_congested(message->neighbour)) {
        return false;
    }
    GUARDED;
    direct_move_to(message, &held_back);
    return true;
}

static void retry_held_back(void)
{
    for (message_t *message = TAILQ_FIRST(&held_back), *next = NULL; message != NULL;
         message = next) {
        next = TAILQ_NEXT(message, direct.link);
        if (!is_congested(message->neighbour)) {
            direct_move_to(message, NULL);
            message_defer(message, line_ready);
        }
    }
}

/* It needs the receiver no more. */
static void close_send(message_t *message)
{
    direct_move_to(message, NULL);
    source_release(message);
    message->neighbour->slots[message->direct.slot].message = NULL;
    message->neighbour->awaited--;
    count_add(&open_sends, -1);
    count_add(&open_eager_sends, -is_eager(message));
    progress_note(NULL);
}

static void resend(message_t *message, send_reason_t reason)
{
    close_send(message);
    message->reason = reason;
    relay_resend(message);
}

static void give_up(message_t *message, send_reason_t reason)
{
    atomic_store_explicit(&message->direct.descriptor->state, DATA_RESENT, memory_order_release);
    resend(message, reason);
}

static void tell_receiver(message_t *message)
{
    atomic_store_explicit(&message->direct.descriptor->state, DATA_READY, memory_order_release);
    progress_note(message->neighbour);
    if (is_eager(message)) {
        unclaimed_add(message);
    }
}

static void note_copy(onc_transfer_t *transfer, CUresult result)
{
    onc_transfer_set_result(transfer, result);
    worklist_add(&copied, &message_of(transfer)->work);
}

/* Work that has failed leaves nothing to send, and the receiver has the envelope already. */
static void make_ready(message_t *message)
{
    static const onc_transfer_hooks_t hooks = {.ended = note_copy};
    if (message->mark.result != CUDA_SUCCESS) {
        onc_transfer_abort(message->mark.result);
    }
    if (message->direct.chunk == NULL) {
        tell_receiver(message);
        return;
    }
    message->transfer.hooks = &hooks;
    onc_transfer_submit(&message->transfer);
    /* The receiver follows a download piece by piece, unless the sender might take it back. */
    if (message->direct.host_scratch != NULL && !is_eager(message)) {
        message->direct.is_being_copied = true;
        tell_receiver(message);
    }
}

/* The receiver keeps the slot only if it has asked for more. */
static void take_reply(neighbour_t *receiver, unsigned slot, reply_t reply)
{
    message_descriptor_t *descriptor = &receiver->out->slots[slot];
    message_t *message = receiver->slots[slot].message;
    unclaimed_note_reply();
    if (reply == REPLY_MORE) {
        source_release(message);
        message->direct.first += descriptor->fragment_bytes;
        direct_move_to(message, &without_room);
        return;
    }
    /* A receiver that wants no more must not end the send while it is being copied. */
    if (message != NULL && message->direct.is_being_copied) {
        message->direct.has_early_reply = true;
        message->direct.early_reply = (uint8_t)reply;
        return;
    }
    if (message != NULL && reply == REPLY_DECLINED) {
        receiver->eager_backoff = is_eager(message) ? EAGER_BACKOFF : 0;
        resend(message, (send_reason_t)descriptor->reason);
    } else if (message != NULL) {
        /* This write brings the cache line back now, together with the others of the burst. */
        atomic_store_explicit(&descriptor->state, DATA_PENDING, memory_order_relaxed);
        close_send(message);
        neighbour_release_slot(receiver, slot);
        message_defer(message, message_end_part);
    }
    neighbour_release_slot(receiver, slot);
}

static void take_replies(neighbour_t *receiver)
{
    for (uint32_t value = 0; ring_take(receiver->out->replies, &receiver->replies_taken, &value);) {
        take_reply(receiver, value % SLOTS, (reply_t)(value / SLOTS));
    }
}

/* The receiver may have begun on the data, and so cannot be given it in another way. */
static void end_early_copy(message_t *message, CUresult result)
{
    if (result != CUDA_SUCCESS) {
        onc_transfer_abort(result);
    }
    message->direct.is_being_copied = false;
    progress_note(message->neighbour);
    if (message->direct.has_early_reply) {
        take_reply(message->neighbour, message->direct.slot, (reply_t)message->direct.early_reply);
    }
}

bool sends_have_copies(void)
{
    return copied.added != NULL;
}

void sends_take_copies(void)
{
    for (work_link_t *work = worklist_take(&copied), *next = NULL; work != NULL; work = next) {
        message_t *message = WORK_OF(work, message_t, work);
        CUresult result = onc_transfer_result(&message->transfer);
        next = work->next;
        if (message->direct.is_being_copied) {
            end_early_copy(message, result);
        } else if (result == CUDA_SUCCESS) {
            tell_receiver(message);
        } else {
            give_up(message, reason_for(result, REASON_CUDA_FAILED));
        }
    }
}

static void send_fragments(void)
{
    send_reason_t reason = REASON_NONE;
    for (message_t *message = NULL;
         (message = TAILQ_FIRST(&without_room)) != NULL && source_use_fragment(message, &reason);) {
        direct_move_to(message, NULL);
        if (reason != REASON_NONE) {
            give_up(message, reason);
        } else {
            source_describe(message, message->direct.descriptor);
            make_ready(message);
        }
    }
}

static void resend_unclaimed(message_t *message, bool was_alone)
{
    message->neighbour->eager_backoff = was_alone ? EAGER_BACKOFF : 0;
    resend(message, REASON_LATE_RECEIVER);
}

/*
 * The first of each line waits for its receiver to catch up, for as long as the messages before it
 * would have taken through the host. Then it goes that way, since the receiver may want it first.
 */
static void retry_without_slot(uint64_t now)
{
    for (message_t *message = TAILQ_FIRST(&without_slot), *next = NULL; message != NULL;
         message = next) {
        neighbour_t *receiver = message->neighbour;
        next = TAILQ_NEXT(message, direct.link);
        if (is_congested(receiver)) {
            continue;
        }
        receiver->without_slot_since =
            receiver->without_slot_since != 0 ? receiver->without_slot_since : now;
        if (neighbour_has_received(receiver, empty_count_of(message->call.envelope)) &&
            neighbour_has_slot(receiver)) {
            direct_move_to(message, NULL);
            message_defer(message, line_ready);
        } else if (now >
                   receiver->without_slot_since + (1 + receiver->awaited) * time_through_host) {
            direct_move_to(message, NULL);
            source_release(message);
            message->reason = REASON_BACKLOG;
            relay_send_later(message);
        }
    }
}

void sends_advance(uint64_t now)
{
    retry_held_back();
    if (open_sends == 0 && TAILQ_EMPTY(&without_slot)) {
        return;
    }
    for (neighbour_t *receiver = neighbours_active(); receiver != NULL;
         receiver = receiver->next_active) {
        if (receiver->mailbox != NULL) {
            take_replies(receiver);
        }
        if (now != 0 && is_congested(receiver)) {
            receiver->congested_at = now;
        }
    }
    send_fragments();
    if (now != 0) {
        unclaimed_take_back(now, resend_unclaimed);
        retry_without_slot(now);
    }
}

/* False if the receiver cannot be given a descriptor now. */
static bool offer(message_t *message)
{
    neighbour_t *receiver = message->neighbour;
    const envelope_t *envelope = &message->call.envelope;
    bool has_data = message->gpu != NULL;
    GUARDED;
    if (receiver->first_free == 0 && receiver->used_slots == receiver->reserved_slots) {
        take_replies(receiver);
    }
    if (!neighbour_has_received(receiver, empty_count_of(*envelope)) ||
        !neighbour_has_slot(receiver)) {
        return false;
    }
    unsigned slot = neighbour_take_slot(receiver);
    receiver->without_slot_since = 0;
    receiver->slots[slot] = (send_slot_t){has_data ? message : NULL, .holders = 1 + has_data};
    message_descriptor_t *descriptor = &receiver->out->slots[slot];
    descriptor->source = ompi_comm_rank(envelope->comm);
    descriptor->tag = envelope->tag;
    descriptor->comm = compat_comm_id(envelope->comm);
    descriptor->bytes = block_bytes(message->block);
    descriptor->in_fragments = message->direct.in_fragments;
    descriptor->is_eager = is_eager(message);
    descriptor->is_next = neighbour_has_received(receiver, ORDINARY_COUNT);
    atomic_store_explicit(&descriptor->state, DATA_PENDING, memory_order_relaxed);
    if (has_data) {
        message->direct.descriptor = descriptor;
        message->direct.slot = slot;
        count_add(&message->parts, 1);
        receiver->awaited++;
        count_add(&open_sends, 1);
        count_add(&open_eager_sends, descriptor->is_eager);
        source_describe(message, descriptor);
        mark_await(message, make_ready);
    }
    ring_put(receiver->out->offers, &receiver->offers_put, slot);
    return true;
}

static void note_empty_end(message_t *message, const ompi_status_public_t *status)
{
    (void)status;
    message_end_part(message);
}

static void note_end(message_t *message, const ompi_status_public_t *status)
{
    count_add(&message->neighbour->waiting_sends, -1);
    note_empty_end(message, status);
}

/* The PML fails only for lack of memory. The descriptor would then be taken for a later message. */
static void send_envelope(message_t *message, mca_pml_base_send_mode_t mode)
{
    const envelope_t *envelope = &message->call.envelope;
    ompi_request_t *request = NULL;
    if (compat_lower_pml.pml_isend(NULL, 0, MPI_BYTE, envelope->peer, envelope->tag, mode,
                                   envelope->comm, &request) != OMPI_SUCCESS) {
        onc_transfer_abort(CUDA_ERROR_OUT_OF_MEMORY);
    }
    atomic_store_explicit(&message->lowers[0].request, request, memory_order_relaxed);
    /* An empty synchronous message waits for its receive, and not for the transport. */
    count_add(&message->neighbour->waiting_sends, message->gpu != NULL);
    message_watch(message, &message->lowers[0], message->gpu != NULL ? note_end : note_empty_end);
}

static bool post_direct(message_t *message)
{
    if (!is_congested(message->neighbour) && offer(message)) {
        send_envelope(message, MCA_PML_BASE_SEND_STANDARD);
        return true;
    }
    GUARDED;
    direct_move_to(message, &without_slot);
    return false;
}

static bool post_empty(message_t *message)
{
    if (!offer(message)) {
        neighbour_count_sent(message->neighbour, message->call.envelope, true);
    }
    send_envelope(message, message->call.mode);
    return true;
}

void send_empty(message_t *message)
{
    message->line.post = post_empty;
    line_pass(message);
}

static bool is_backing_off(neighbour_t *receiver)
{
    return receiver->eager_backoff > 0 && receiver->eager_backoff-- > 0;
}

/* The way through the host is taken only if it ends within the call. */
static bool host_is_quicker(message_t *message, bool is_mappable)
{
    /* A nonblocking send may be the first of many, which share their launches through scratch. */
    bool is_lone_copy = !is_mappable && message->call.blocking && open_sends == 0;
    if (!is_eager(message) || !message->location.dense ||
        !(is_lone_copy || !message->neighbour->mailbox->uses_gpu ||
          (message->call.blocking && is_backing_off(message->neighbour)))) {
        return false;
    }
    return mark_ask(message);
}

/* Each copy within the GPU would wait for a switch between processes. */
static bool avoids_switches(const message_t *message)
{
    return neighbours_take_turns() && message->location.dense && !message->neighbour->is_self;
}

static send_reason_t choose_source(message_t *message)
{
    if (!location_holds(&message->location, block_bytes(message->block))) {
        return REASON_SCATTERED;
    }
    if (!neighbours_greet() || !neighbour_open(message->neighbour)) {
        return REASON_NO_SHARED_MEMORY;
    }
    /* Its receive may have gone straight to the PML; see entry_is_plain. */
    if (compat_is_tag_of_blocking_collective(message->call.envelope.tag) &&
        !message->neighbour->mailbox->has_had_device_message) {
        return REASON_HOST_RECEIVER;
    }
    bool is_mappable = source_is_mappable(message);
    if (host_is_quicker(message, is_mappable)) {
        return REASON_SMALL;
    }
    if (is_mappable) {
        return source_use_buffer(message);
    }
    return avoids_switches(message) && source_use_host_scratch(message)
               ? REASON_NONE
               : source_use_scratch(message, is_eager(message));
}

void send_direct(message_t *message)
{
    message->reason = choose_source(message);
    if (message->reason != REASON_NONE) {
        source_release(message);
        relay_send(message);
        return;
    }
    message->reason = message->direct.host_scratch != NULL ? REASON_TURNS : REASON_NONE;
    message->line.post = post_direct;
    line_pass(message);
}

bool sends_are_open(void)
{
    return open_eager_sends > 0 || relay_has_resends();
}

void sends_stop(void)
{
    for (neighbour_t *receiver = neighbours_active(); receiver != NULL;
         receiver = receiver->next_active) {
        for (unsigned slot = 0; slot < receiver->used_slots; slot++) {
            if (receiver->slots[slot].message != NULL) {
                close_send(receiver->slots[slot].message);
            }
        }
    }
    while (!TAILQ_EMPTY(&without_slot)) {
        source_release(TAILQ_FIRST(&without_slot));
        direct_move_to(TAILQ_FIRST(&without_slot), NULL);
    }
    TAILQ_INIT(&held_back);
    worklist_clear(&copied);
}
