#include "messages/send.h"

#include "messages/progress.h"
#include "messages/settings.h"
#include "messages/source.h"
#include "runtime/cuda/event.h"
#include "runtime/ipc/reaper.h"
#include "runtime/observe/sends.h"
#include "runtime/util/clock.h"

#include <sys/param.h>
#include <sys/queue.h>

enum {
    /* Small messages that go through the host at once, after a lone one has waited in vain. */
    EAGER_PAUSE = 15,
    MOST_PATIENT = 64, /* messages that add to the sender's patience */
    POLLS_PER_FAULT_CHECK = 1 << 14
};

typedef struct send {
    TAILQ_ENTRY(send) link;
    struct send_list *list;
    compat_send_t ob1;
    descriptor_t descriptor;
    source_t source;
    pull_t pull; /* the latest */
    send_reason_t declined;
    observation_t observation;
} send_t;

TAILQ_HEAD(send_list, send);

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_SENDS);
/* Eager sends that we may have to carry out ourselves, and sends that only wait for a reply. */
static struct send_list open_sends = TAILQ_HEAD_INITIALIZER(open_sends);
static struct send_list awaiting = TAILQ_HEAD_INITIALIZER(awaiting);
static struct send_list pulled = TAILQ_HEAD_INITIALIZER(pulled); /* wait for room for a piece */
static atomic_int open_count, pulled_count, total_count;
static int most_open;          /* since there were none */
static uint64_t waiting_since; /* for a receiver to claim one of the open sends */

/* With the lock held. `list` is NULL for none. */
static void move_to(send_t *send, struct send_list *list)
{
    if (send->list != NULL) {
        TAILQ_REMOVE(send->list, send, link);
    }
    if (list != NULL) {
        TAILQ_INSERT_TAIL(list, send, link);
    }
    open_count += (list == &open_sends) - (send->list == &open_sends);
    pulled_count += (list == &pulled) - (send->list == &pulled);
    total_count += (list != NULL) - (send->list != NULL);
    most_open = open_count > 0 ? MAX(most_open, open_count) : 0;
    waiting_since = open_count > 0 ? waiting_since : 0;
    send->list = list;
}

/* Gives what ob1 needs to hear of the end. */
static compat_send_t finish(send_t *send, send_reason_t reason)
{
    compat_send_t ob1 = send->ob1;
    onc_send_end(&send->observation, ob1.request, ob1.eager, reason);
    source_release(&send->source);
    free(send);
    return ob1;
}

static send_reason_t describe(send_t *send)
{
    const opal_convertor_t *convertor = &send->ob1.request->req_convertor;
    block_t block = {(uintptr_t)convertor->pBaseBuf, convertor->count,
                     (ompi_datatype_t *)convertor->pDesc};
    source_t *source = &send->source;
    if (source->receiver == NULL || !source->receiver->has_plugin) {
        return REASON_NO_PLUGIN;
    }
    if (!locate(block, send->ob1.envelope.bytes, &source->data)) {
        return REASON_SCATTERED;
    }
    return neighbour_greet(source->receiver) ? source_describe(source, &send->descriptor)
                                             : REASON_NO_SHARED_MEMORY;
}

bool send_start(const compat_send_t *started)
{
    onc_reaper_give_way();
    send_t *send = malloc(sizeof *send);
    if (send == NULL) {
        return false;
    }
    *send = (send_t){.ob1 = *started,
                     .descriptor = {NOTICE_DESCRIPTOR, started->envelope, (uintptr_t)send},
                     .source = {neighbour_of(started->link, started->request->req_proc),
                                started->eager, total_count == 0, .export = -1}};
    onc_send_begin(&send->observation, started->request, started->envelope.bytes);
    send_reason_t reason = describe(send);
    if (reason != REASON_NONE) {
        finish(send, reason);
        return false;
    }
    /* Another thread may finish the send as soon as it is in a list. */
    descriptor_t descriptor = send->descriptor;
    progress_needed();
    onc_lock(&lock);
    move_to(send, started->eager ? &open_sends : &awaiting);
    onc_unlock(&lock);
    compat_notify(started->link, &descriptor, sizeof descriptor);
    return true;
}

void send_replied(const reply_t *reply)
{
    send_t *send = (send_t *)reply->send;
    send_reason_t reason = (send_reason_t)reply->reason;
    onc_lock(&lock);
    bool ours_again = send->ob1.eager && reason != REASON_NONE;
    send->declined = reason;
    move_to(send, ours_again ? &open_sends : NULL);
    waiting_since = 0;
    onc_unlock(&lock);
    if (ours_again) {
        return;
    }
    compat_send_t ob1 = finish(send, reason);
    if (reason == REASON_NONE) {
        compat_send_complete(&ob1);
    } else {
        compat_send_resume(&ob1, reply->ack);
    }
}

void send_pulled(const pull_t *pull)
{
    send_t *send = (send_t *)pull->send;
    onc_lock(&lock);
    source_release(&send->source);
    send->pull = *pull;
    move_to(send, &pulled);
    onc_unlock(&lock);
}

/* False if no pull can be answered now. */
static bool answer_pull(void)
{
    onc_lock(&lock);
    send_t *send = TAILQ_FIRST(&pulled);
    if (send != NULL) {
        move_to(send, &awaiting);
    }
    onc_unlock(&lock);
    if (send == NULL) {
        return false;
    }
    piece_t piece;
    compat_link_t link = send->ob1.link;
    bool answered = source_next_piece(&send->source, &send->pull, &piece);
    onc_lock(&lock);
    if (answered) {
        send->descriptor.place = piece.place;
    } else {
        move_to(send, &pulled);
    }
    onc_unlock(&lock);
    if (answered) {
        compat_notify(link, &piece, sizeof piece);
    }
    return answered;
}

static void send_through_host(send_t *send)
{
    size_t bytes = send->ob1.envelope.bytes;
    data_t *notice = allocate(sizeof *notice + bytes);
    CUresult result =
        copy_to_host(send->source.data.gpu, notice + 1, send->descriptor.place.source.base, bytes);
    if (result != CUDA_SUCCESS) {
        give_up("cuMemcpyAsync", result);
    }
    *notice = (data_t){NOTICE_DATA, send->descriptor.ticket};
    compat_send_t ob1 =
        finish(send, send->declined != REASON_NONE ? send->declined : REASON_LATE_RECEIVER);
    compat_send_in_notice(&ob1, notice, sizeof *notice + bytes);
    free(notice);
}

/* Copying a message to the host takes about as long as we wait for it. */
static bool patience_has_ended(void)
{
    uint64_t now = clock_now();
    uint64_t messages = 1 + (uint64_t)MIN(most_open, MOST_PATIENT);
    waiting_since = waiting_since != 0 ? waiting_since : now;
    return now - waiting_since >= messages * (uint64_t)message_settings.message_patience_us * 1000;
}

/* With the lock held: the oldest open send, if it is ours to carry out now. */
static send_t *take_overdue(void)
{
    const peer_t *own = onc_segment_own();
    for (send_t *send = NULL; (send = TAILQ_FIRST(&open_sends)) != NULL;) {
        const descriptor_t *descriptor = &send->descriptor;
        bool declined = send->declined != REASON_NONE;
        if (!declined && *word_at(own, descriptor->ticket_offset) != descriptor->ticket) {
            move_to(send, &awaiting);
            waiting_since = 0;
        } else if (!is_ready(&descriptor->place, own) || (!declined && !patience_has_ended())) {
            return NULL;
        } else if (declined || claim(descriptor, own)) {
            if (declined || most_open == 1) {
                send->source.receiver->eager_pause = EAGER_PAUSE;
            }
            move_to(send, NULL);
            return send;
        }
    }
    return NULL;
}

/* With the lock held. Work that has failed never sets the flag that the receiver waits for. */
static void check_for_fault(const struct send_list *list)
{
    const send_t *send = TAILQ_FIRST(list);
    while (send != NULL && is_ready(&send->descriptor.place, onc_segment_own())) {
        send = TAILQ_NEXT(send, link);
    }
    CUresult state =
        send != NULL ? onc_stream_state(send->source.data.gpu, ONC_STREAM_MEMCPY) : CUDA_SUCCESS;
    if (state != CUDA_SUCCESS && state != CUDA_ERROR_NOT_READY) {
        give_up("cuStreamQuery", state);
    }
}

int sends_progress(void)
{
    static _Thread_local unsigned polls;
    bool checks = total_count > 0 && ++polls % POLLS_PER_FAULT_CHECK == 0;
    if ((open_count == 0 && pulled_count == 0 && !checks) || onc_driver_forbidden()) {
        return 0;
    }
    while (pulled_count > 0 && answer_pull()) {
    }
    onc_lock(&lock);
    if (checks) {
        check_for_fault(&open_sends);
        check_for_fault(&awaiting);
    }
    send_t *overdue = take_overdue();
    onc_unlock(&lock);
    if (overdue != NULL) {
        send_through_host(overdue);
    }
    return overdue != NULL;
}

bool sends_are_open(void)
{
    return open_count > 0;
}

void sends_stop(void)
{
    TAILQ_CONCAT(&awaiting, &open_sends, link);
    TAILQ_CONCAT(&awaiting, &pulled, link);
    for (send_t *send = TAILQ_FIRST(&awaiting), *next = NULL; send != NULL; send = next) {
        next = TAILQ_NEXT(send, link);
        source_release(&send->source);
        free(send);
    }
    TAILQ_INIT(&awaiting);
    open_count = pulled_count = total_count = 0;
    sources_stop();
}
