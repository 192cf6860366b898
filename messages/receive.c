/*
 * A message is in one list at a time: unmatched, matched, waiting, the three batches, and last a
 * list of finished ones. One that comes in pieces goes from there to pulling, and back to matched.
 * The thread that holds `progressing` owns waiting and the batches.
 */
#include "messages/receive.h"

#include "messages/fetch.h"
#include "messages/progress.h"
#include "runtime/cuda/order.h"
#include "runtime/ipc/reaper.h"

#include <sched.h>
#include <sys/param.h>

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_ARRIVALS);
static struct arrival_list unmatched = TAILQ_HEAD_INITIALIZER(unmatched);
static struct arrival_list matched = TAILQ_HEAD_INITIALIZER(matched);
static struct arrival_list pulling = TAILQ_HEAD_INITIALIZER(pulling);
/* Eager messages of which only the descriptor has come, and only the data. */
static struct arrival_list ticketed = TAILQ_HEAD_INITIALIZER(ticketed);
static struct arrival_list undescribed = TAILQ_HEAD_INITIALIZER(undescribed);
static atomic_int under_way; /* matched and not finished */

static atomic_flag progressing = ATOMIC_FLAG_INIT;
static struct arrival_list waiting = TAILQ_HEAD_INITIALIZER(waiting);

/* Behind the application's earlier work, which may still use the buffers. */
static fetch_batch_t following = {.arrivals = TAILQ_HEAD_INITIALIZER(following.arrivals)};
static bool following_is_marked;
/* Past that work. They gather here until the copies before them have finished. */
static fetch_batch_t cleared = {.arrivals = TAILQ_HEAD_INITIALIZER(cleared.arrivals)};
static fetch_batch_t copying = {.arrivals = TAILQ_HEAD_INITIALIZER(copying.arrivals)};

static void move(arrival_t *arrival, struct arrival_list *from, struct arrival_list *to)
{
    TAILQ_REMOVE(from, arrival, link);
    TAILQ_INSERT_TAIL(to, arrival, link);
}

/* With the lock held. With threads, a message's data may come before its descriptor. */
static arrival_t *find_or_add(neighbour_t *sender, uint64_t ticket, struct arrival_list *incomplete,
                              struct arrival_list *otherwise)
{
    arrival_t *arrival = ticket != 0 ? TAILQ_FIRST(incomplete) : NULL;
    while (arrival != NULL && (arrival->sender != sender || arrival->descriptor.ticket != ticket)) {
        arrival = TAILQ_NEXT(arrival, ticket_link);
    }
    if (arrival != NULL) {
        TAILQ_REMOVE(incomplete, arrival, ticket_link);
        return arrival;
    }
    arrival = allocate(sizeof *arrival);
    *arrival = (arrival_t){.sender = sender, .descriptor.ticket = ticket};
    TAILQ_INSERT_TAIL(&unmatched, arrival, link);
    if (ticket != 0) {
        TAILQ_INSERT_TAIL(otherwise, arrival, ticket_link);
    }
    return arrival;
}

void receive_described(neighbour_t *sender, const descriptor_t *descriptor)
{
    progress_needed();
    onc_lock(&lock);
    arrival_t *arrival = find_or_add(sender, descriptor->ticket, &undescribed, &ticketed);
    arrival->descriptor = *descriptor;
    onc_unlock(&lock);
    compat_match(sender->link, descriptor->envelope, arrival);
}

void receive_matched(void *message, mca_pml_base_request_t *request, const compat_ack_t *ack)
{
    arrival_t *arrival = message;
    block_t block = {(uintptr_t)request->req_addr, request->req_count, request->req_datatype};
    size_t bytes = MIN(arrival->descriptor.envelope.bytes, block_bytes(block));
    arrival->ack = *ack;
    arrival->target = (location_t){.block = block, .bytes = bytes, .dense = block_is_dense(block)};
    arrival->place = arrival->descriptor.place;
    arrival->bytes = comes_in_pieces(&arrival->descriptor) ? 0 : bytes;
    arrival->to_device = (request->req_convertor.flags & CONVERTOR_ACCELERATOR) != 0;
    onc_lock(&lock);
    move(arrival, &unmatched, &matched);
    under_way++;
    onc_unlock(&lock);
}

void receive_piece(const piece_t *piece)
{
    arrival_t *arrival = (arrival_t *)piece->arrival;
    onc_lock(&lock);
    arrival->place = piece->place;
    arrival->bytes = piece->bytes;
    arrival->declined = (send_reason_t)piece->reason;
    move(arrival, &pulling, &matched);
    onc_unlock(&lock);
}

void receive_data(neighbour_t *sender, uint64_t ticket, const void *data, size_t bytes)
{
    void *copy = memcpy(allocate(bytes), data, bytes);
    onc_lock(&lock);
    find_or_add(sender, ticket, &ticketed, &undescribed)->data = copy;
    onc_unlock(&lock);
}

/* False if the sender is to move the data, as it may for an eager message. */
static bool may_fetch(arrival_t *arrival)
{
    const peer_t *sender = arrival->sender->peer;
    if (arrival->descriptor.ticket != 0 && !arrival->sender_claimed) {
        arrival->sender_claimed =
            arrival->data != NULL || sender == NULL || !claim(&arrival->descriptor, sender);
    }
    return !arrival->sender_claimed;
}

/* Deals with a message that needs no batch. False if it has to wait for its data. */
static bool settle(arrival_t *arrival, send_reason_t declined)
{
    if (!may_fetch(arrival)) {
        return arrival->data != NULL;
    }
    arrival->declined = declined;
    if (declined == REASON_NONE && arrival->target.bytes > 0) {
        fetch_to_host(arrival);
    }
    return true;
}

static bool may_join(fetch_batch_t *batch, onc_gpu_t *gpu)
{
    batch->gpu = TAILQ_EMPTY(&batch->arrivals) ? gpu : batch->gpu;
    return batch->gpu == gpu;
}

/* Returns the list that a waiting message belongs in now. */
static struct arrival_list *sort(arrival_t *arrival, struct arrival_list *finished)
{
    location_t *target = &arrival->target;
    const peer_t *sender = arrival->sender->peer;
    if (comes_in_pieces(&arrival->descriptor) && arrival->declined != REASON_NONE) {
        return finished;
    }
    if (arrival->data == NULL && sender == NULL) {
        return settle(arrival, REASON_NO_SHARED_MEMORY) ? finished : &waiting;
    }
    if (arrival->data == NULL && (arrival->sender_claimed || !is_ready(&arrival->place, sender))) {
        return &waiting;
    }
    if (!arrival->to_device || target->bytes == 0) {
        return settle(arrival, REASON_NONE) ? finished : &waiting;
    }
    if (target->gpu == NULL && !locate(target->block, target->bytes, target)) {
        target->gpu = NULL;
        return settle(arrival, REASON_SCATTERED) ? finished : &waiting;
    }
    if (arrival->bytes == 0) {
        return finished; /* with nothing, so that it pulls its first piece */
    }
    return !following_is_marked && may_join(&following, target->gpu) ? &following.arrivals
                                                                     : &waiting;
}

static void sort_waiting(struct arrival_list *finished)
{
    onc_lock(&lock);
    TAILQ_CONCAT(&waiting, &matched, link);
    onc_unlock(&lock);
    for (arrival_t *arrival = TAILQ_FIRST(&waiting), *next = NULL; arrival != NULL;
         arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        struct arrival_list *list = sort(arrival, finished);
        if (list != &waiting) {
            move(arrival, &waiting, list);
        }
    }
}

/*
 * Eager messages are claimed only now, so that their senders never wait for our streams. Returns
 * whether any was.
 */
static bool advance_following(struct arrival_list *finished)
{
    if (TAILQ_EMPTY(&following.arrivals) || !may_join(&cleared, following.gpu)) {
        return false;
    }
    CUresult result =
        following_is_marked ? CUDA_SUCCESS : onc_order_mark(&following.event, following.gpu);
    result = result == CUDA_SUCCESS ? onc_event_poll(&following.event) : result;
    following_is_marked = result == CUDA_ERROR_NOT_READY;
    if (following_is_marked) {
        return false;
    }
    bool claimed = false;
    onc_event_clear(&following.event);
    for (arrival_t *arrival = NULL; (arrival = TAILQ_FIRST(&following.arrivals)) != NULL;) {
        struct arrival_list *list = result == CUDA_SUCCESS ? &cleared.arrivals : finished;
        arrival->declined = reason_for(result, REASON_CUDA_FAILED);
        bool ours = may_fetch(arrival);
        claimed = claimed || (ours && arrival->descriptor.ticket != 0);
        move(arrival, &following.arrivals, ours || arrival->data != NULL ? list : &waiting);
    }
    return claimed;
}

static void advance_copying(struct arrival_list *finished)
{
    CUresult result =
        TAILQ_EMPTY(&copying.arrivals) ? CUDA_ERROR_NOT_READY : onc_event_poll(&copying.event);
    if (result != CUDA_ERROR_NOT_READY) {
        fetch_end(&copying, result);
        TAILQ_CONCAT(finished, &copying.arrivals, link);
    }
}

static void start_copying(void)
{
    if (TAILQ_EMPTY(&copying.arrivals) && !TAILQ_EMPTY(&cleared.arrivals)) {
        TAILQ_CONCAT(&copying.arrivals, &cleared.arrivals, link);
        copying.gpu = cleared.gpu;
        fetch_to_device(&copying);
    }
}

static void reply(const arrival_t *arrival)
{
    reply_t reply = {NOTICE_REPLY, arrival->descriptor.send, arrival->declined, arrival->ack};
    compat_notify(arrival->sender->link, &reply, sizeof reply);
}

/* False if the message has no further piece for us. */
static bool pull_next_piece(arrival_t *arrival)
{
    size_t first = arrival->first + arrival->bytes;
    if (arrival->declined != REASON_NONE || first == arrival->target.bytes) {
        return false;
    }
    pull_t pull = {NOTICE_PULL, arrival->descriptor.send, (uintptr_t)arrival, first,
                   arrival->target.bytes - first};
    compat_link_t link = arrival->sender->link;
    arrival->first = first;
    onc_lock(&lock);
    TAILQ_INSERT_TAIL(&pulling, arrival, link);
    onc_unlock(&lock);
    compat_notify(link, &pull, sizeof pull);
    return true;
}

static void finish(arrival_t *arrival)
{
    bool eager = arrival->descriptor.ticket != 0;
    /* This comes first, since the sender may free its buffer on hearing from us. */
    if (arrival->mapping != NULL) {
        onc_mappings_release(&arrival->mapping, 1);
        arrival->mapping = NULL;
    }
    if (pull_next_piece(arrival)) {
        return;
    }
    if (!arrival->sender_claimed) {
        reply(arrival);
        bool data_follows = eager && arrival->declined != REASON_NONE;
        onc_lock(&lock);
        if (data_follows) {
            arrival->sender_claimed = true;
            TAILQ_INSERT_TAIL(&matched, arrival, link);
        } else if (eager) {
            TAILQ_REMOVE(&ticketed, arrival, ticket_link);
        }
        onc_unlock(&lock);
        if (data_follows) {
            return;
        }
    }
    if (eager || arrival->declined == REASON_NONE) {
        compat_receive_complete(arrival->sender->link, &arrival->ack, arrival->data,
                                arrival->descriptor.envelope.bytes);
    }
    under_way--;
    free(arrival->data);
    free(arrival);
}

/* A completion callback may start and wait for other messages, so nothing is held during one. */
int receives_progress(void)
{
    if (under_way == 0 || onc_driver_forbidden() || atomic_flag_test_and_set(&progressing)) {
        return 0;
    }
    onc_reaper_give_way();
    struct arrival_list finished = TAILQ_HEAD_INITIALIZER(finished);
    advance_copying(&finished);
    sort_waiting(&finished);
    bool claimed = advance_following(&finished);
    start_copying();
    /* The sender of an eager message must not have to wait for our next MPI call. */
    while (claimed && !TAILQ_EMPTY(&copying.arrivals)) {
        if (opal_progress_yield_when_idle) {
            sched_yield();
        }
        advance_copying(&finished);
        start_copying();
    }
    atomic_flag_clear(&progressing);
    int count = 0;
    for (arrival_t *arrival = NULL; (arrival = TAILQ_FIRST(&finished)) != NULL; count++) {
        TAILQ_REMOVE(&finished, arrival, link);
        finish(arrival);
    }
    return count;
}

void receives_stop(void)
{
    onc_event_clear(&following.event);
    onc_event_clear(&copying.event);
    following_is_marked = false;
    fetch_end(&copying, CUDA_SUCCESS);
    TAILQ_CONCAT(&unmatched, &matched, link);
    TAILQ_CONCAT(&unmatched, &pulling, link);
    TAILQ_CONCAT(&unmatched, &waiting, link);
    TAILQ_CONCAT(&unmatched, &following.arrivals, link);
    TAILQ_CONCAT(&unmatched, &cleared.arrivals, link);
    TAILQ_CONCAT(&unmatched, &copying.arrivals, link);
    for (arrival_t *arrival = TAILQ_FIRST(&unmatched), *next = NULL; arrival != NULL;
         arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        if (arrival->mapping != NULL) {
            onc_mappings_release(&arrival->mapping, 1);
        }
        free(arrival->data);
        free(arrival);
    }
    TAILQ_INIT(&unmatched);
    TAILQ_INIT(&ticketed);
    TAILQ_INIT(&undescribed);
    under_way = 0;
}
