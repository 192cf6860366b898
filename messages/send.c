/* The sender's side: tells the receiver where a message lies, and waits for it to be copied. */
#include "messages/direct.h"

#include "messages/source.h"
#include "runtime/ipc/reaper.h"
#include "runtime/observe/sends.h"
#include "runtime/progress/progress.h"
#include "runtime/transfer/host_copy.h"
#include "runtime/util/clock.h"

#include <sys/param.h>

enum {
    /* Eager messages that go through the host at once, after a lone one has timed out. */
    EAGER_BACKOFF = 15,
    /* The time-out of eager sends grows with their number, up to this many. */
    LARGEST_TIMED_BURST = 64,
    POLLS_PER_FAULT_CHECK = 1 << 14
};

/* About as long as it takes to send one through the host. */
static const uint64_t timeout_per_message = 5 * MICROSECOND;

typedef enum {
    SEND_UNCLAIMED,   /* eager, and we may have to send the data ourselves */
    SEND_CLAIMED,     /* eager, and the receiver copies it */
    SEND_DOWNLOADING, /* eager, and on its way through the host */
    SEND_AWAITING,    /* a rendezvous, which waits for a FIN or a CTS */
    SEND_CLEARED,     /* it has a CTS, and waits for room for the fragment */
    SEND_STATES,
    SEND_UNLISTED = SEND_STATES
} send_state_t;

/* An eager message on its way through the host. Its bytes follow. */
typedef struct {
    onc_transfer_t transfer;
    eager_data_t packet;
} download_t;

typedef struct send {
    TAILQ_ENTRY(send) link;
    send_state_t state;
    compat_send_t ob1;
    rts_t rts;
    source_t source;
    cts_t cts; /* the latest */
    send_reason_t declined;
    observation_t observation;
    download_t *download;
} send_t;

static int poll_sends(void);

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_SENDS);
static TAILQ_HEAD(send_list, send) lists[SEND_STATES];
static atomic_int counts[SEND_STATES + 1];
static onc_poller_t poller = {.poll = poll_sends};
static int burst;              /* the most that were unclaimed at once, since there were none */
static uint64_t waiting_since; /* for a receiver to claim one */

/* With the lock held. */
static void move_to(send_t *send, send_state_t state)
{
    if (send->state != SEND_UNLISTED) {
        TAILQ_REMOVE(&lists[send->state], send, link);
    }
    if (state != SEND_UNLISTED) {
        if (counts[state] == 0) {
            TAILQ_INIT(&lists[state]);
        }
        TAILQ_INSERT_TAIL(&lists[state], send, link);
    }
    counts[send->state]--;
    counts[state]++;
    burst = counts[SEND_UNCLAIMED] > 0 ? MAX(burst, counts[SEND_UNCLAIMED]) : 0;
    waiting_since = burst > 0 ? waiting_since : 0;
    send->state = state;
}

static void discard(send_t *send)
{
    source_release(&send->source);
    free(send->download);
    free(send);
    onc_poller_release(&poller);
}

/* Once it is in no list. `ack` is ob1's request for the data, if the receiver has declined. */
static void complete(send_t *send, send_reason_t reason, const compat_ack_t *ack)
{
    compat_send_t ob1 = send->ob1;
    download_t *download = send->download;
    onc_send_end(&send->observation, ob1.request, ob1.eager, reason);
    send->download = NULL;
    discard(send);
    if (download != NULL) {
        compat_send_in_notice(&ob1, &download->packet, sizeof(eager_data_t) + ob1.envelope.bytes);
    } else if (ack != NULL) {
        compat_send_resume(&ob1, *ack);
    } else {
        compat_send_complete(&ob1);
    }
    free(download);
}

static send_reason_t describe(send_t *send)
{
    const opal_convertor_t *convertor = &send->ob1.request->req_convertor;
    block_t block = {(uintptr_t)convertor->pBaseBuf, convertor->count,
                     (ompi_datatype_t *)convertor->pDesc};
    source_t *source = &send->source;
    if (!source->receiver->has_plugin) {
        return REASON_NO_PLUGIN;
    }
    if (!locate(block, send->ob1.envelope.bytes, &source->data)) {
        return REASON_SCATTERED;
    }
    return neighbour_greet(source->receiver) ? source_describe(source, &send->rts)
                                             : REASON_NO_SHARED_MEMORY;
}

bool send_start(const compat_send_t *started)
{
    onc_reaper_give_way();
    send_t *send = malloc(sizeof *send);
    if (send == NULL) {
        return false;
    }
    *send = (send_t){.state = SEND_UNLISTED,
                     .ob1 = *started,
                     .rts = {PACKET_RTS, started->envelope, .send = (uintptr_t)send},
                     .source = {neighbour_of(started->link, started->request->req_proc),
                                started->eager, poller.pending == 0, .export = -1}};
    onc_poller_hold(&poller);
    onc_send_begin(&send->observation, started->request, started->envelope.bytes);
    send_reason_t reason = describe(send);
    if (reason != REASON_NONE) {
        onc_send_end(&send->observation, started->request, started->eager, reason);
        discard(send);
        return false;
    }
    /* Another thread may finish the send as soon as it is in a list. */
    rts_t rts = send->rts;
    onc_lock(&lock);
    move_to(send, started->eager ? SEND_UNCLAIMED : SEND_AWAITING);
    onc_unlock(&lock);
    compat_notify(started->link, &rts, sizeof rts);
    return true;
}

void send_fin(const fin_t *fin)
{
    send_t *send = (send_t *)fin->send;
    send_reason_t reason = (send_reason_t)fin->reason;
    onc_lock(&lock);
    bool is_ours_again = send->ob1.eager && reason != REASON_NONE;
    send->declined = reason;
    move_to(send, is_ours_again ? SEND_UNCLAIMED : SEND_UNLISTED);
    waiting_since = 0;
    onc_unlock(&lock);
    if (!is_ours_again) {
        complete(send, reason, reason != REASON_NONE ? &fin->ack : NULL);
    }
}

void send_cts(const cts_t *cts)
{
    send_t *send = (send_t *)cts->send;
    ONC_LOCKED(&lock);
    source_release(&send->source);
    send->cts = *cts;
    move_to(send, SEND_CLEARED);
}

/* False if no CTS can be answered now. */
static bool send_fragment(void)
{
    onc_lock(&lock);
    send_t *send = TAILQ_FIRST(&lists[SEND_CLEARED]);
    if (send != NULL) {
        move_to(send, SEND_AWAITING);
    }
    onc_unlock(&lock);
    if (send == NULL) {
        return false;
    }
    fragment_t fragment;
    compat_link_t link = send->ob1.link;
    bool has_room = source_next_fragment(&send->source, &send->cts, &fragment);
    onc_lock(&lock);
    if (has_room) {
        send->rts.data = fragment.data;
    } else {
        move_to(send, SEND_CLEARED);
    }
    onc_unlock(&lock);
    if (has_room) {
        compat_notify(link, &fragment, sizeof fragment);
    }
    return has_room;
}

static bool is_ready(const send_t *send)
{
    return onc_signal_is_given(send->rts.data.ready, onc_segment_own());
}

static bool has_timed_out(void)
{
    uint64_t now = clock_now();
    waiting_since = waiting_since != 0 ? waiting_since : now;
    return now - waiting_since >=
           (1 + (uint64_t)MIN(burst, LARGEST_TIMED_BURST)) * timeout_per_message;
}

static void start_download(send_t *send)
{
    size_t bytes = send->ob1.envelope.bytes;
    send->download = allocate_or_abort(sizeof *send->download + bytes);
    send->download->packet = (eager_data_t){PACKET_EAGER_DATA, send->rts.eager_number};
    send->download->transfer = host_transfer(
        send->source.data.gpu, end_at(send->rts.data.layout.base, ONC_DEVICE),
        end_at((uintptr_t)(&send->download->packet + 1), ONC_PAGEABLE), bytes, TO_PACKED);
    if (send->declined != REASON_NONE || burst == 1) {
        send->source.receiver->eager_backoff = EAGER_BACKOFF;
    }
    move_to(send, SEND_DOWNLOADING);
    onc_transfer_submit(&send->download->transfer);
}

/* With the lock held. Takes back one message at a time, so that a late receiver gets the rest. */
static void check_unclaimed(void)
{
    const peer_t *own = onc_segment_own();
    for (send_t *send = TAILQ_FIRST(&lists[SEND_UNCLAIMED]), *next = NULL; send != NULL;
         send = next) {
        next = TAILQ_NEXT(send, link);
        bool declined = send->declined != REASON_NONE;
        if (!declined && send->source.claim->state != send->rts.eager_number + CLAIM_OPEN) {
            move_to(send, SEND_CLAIMED);
            waiting_since = 0;
        } else if (is_ready(send)) {
            if (declined || (counts[SEND_DOWNLOADING] == 0 && has_timed_out() &&
                             take_claim(&send->rts, own, send->rts.eager_number + CLAIM_TAKEN))) {
                start_download(send);
            }
            return;
        }
    }
}

static bool has_been_copied(const send_t *send)
{
    const eager_claim_t *claim = send->source.claim;
    return claim->state == send->rts.eager_number + CLAIM_LAUNCHED &&
           onc_signal_is_given(claim->copied, send->source.receiver->peer);
}

static bool has_been_downloaded(const send_t *send)
{
    CUresult result = onc_transfer_result(&send->download->transfer);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        onc_transfer_abort(result);
    }
    return result == CUDA_SUCCESS;
}

/* With the lock held. Puts those that are over in a list, by their `link`. */
static void collect_finished(send_state_t state, bool (*is_over)(const send_t *),
                             struct send_list *over)
{
    for (send_t *send = TAILQ_FIRST(&lists[state]), *next = NULL; send != NULL; send = next) {
        next = TAILQ_NEXT(send, link);
        if (is_over(send)) {
            move_to(send, SEND_UNLISTED);
            TAILQ_INSERT_TAIL(over, send, link);
        }
    }
}

/* With the lock held. Work that has failed never gives the signal that the receiver waits for. */
static void check_for_fault(send_state_t state)
{
    const send_t *send = TAILQ_FIRST(&lists[state]);
    while (send != NULL && is_ready(send)) {
        send = TAILQ_NEXT(send, link);
    }
    CUresult result =
        send != NULL ? onc_stream_state(send->source.data.gpu, ONC_STREAM_MEMCPY) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        onc_transfer_abort(result);
    }
}

static int poll_sends(void)
{
    static _Thread_local unsigned polls;
    bool checks = ++polls % POLLS_PER_FAULT_CHECK == 0;
    if ((poller.pending == counts[SEND_AWAITING] && !checks) || onc_driver_forbidden()) {
        return 0;
    }
    while (counts[SEND_CLEARED] > 0 && send_fragment()) {
    }
    struct send_list over = TAILQ_HEAD_INITIALIZER(over);
    onc_lock(&lock);
    if (checks) {
        check_for_fault(SEND_UNCLAIMED);
        check_for_fault(SEND_AWAITING);
    }
    check_unclaimed();
    collect_finished(SEND_CLAIMED, has_been_copied, &over);
    collect_finished(SEND_DOWNLOADING, has_been_downloaded, &over);
    onc_unlock(&lock);
    int completed = 0;
    for (send_t *send = TAILQ_FIRST(&over), *next = NULL; send != NULL; send = next, completed++) {
        next = TAILQ_NEXT(send, link);
        bool is_late = send->download != NULL && send->declined == REASON_NONE;
        complete(send, is_late ? REASON_LATE_RECEIVER : send->declined, NULL);
    }
    return completed;
}

bool sends_are_open(void)
{
    return counts[SEND_UNCLAIMED] > 0 || counts[SEND_DOWNLOADING] > 0;
}

void sends_stop(void)
{
    for (send_state_t state = 0; state < SEND_STATES; state++) {
        for (send_t *send = NULL; (send = TAILQ_FIRST(&lists[state])) != NULL;) {
            move_to(send, SEND_UNLISTED);
            discard(send);
        }
    }
    sources_stop();
}
