/* The receiver's side: has the transfer engine copy the messages that ob1 has matched. */
#include "messages/direct.h"

#include "messages/location.h"
#include "runtime/ipc/mappings.h"
#include "runtime/ipc/reaper.h"
#include "runtime/progress/progress.h"

#include <sys/param.h>

enum {
    /* A refused mapping is slow and flushes the cache, and the next is likely to be refused too. */
    MAPPING_BACKOFF = 255
};

typedef struct receive {
    TAILQ_ENTRY(receive) link;       /* among all */
    TAILQ_ENTRY(receive) eager_link; /* while only one of its RTS and its data has come */
    work_link_t work;
    neighbour_t *sender;
    rts_t rts;
    compat_ack_t ack;
    bool to_device;
    location_t target;
    /* What is copied next: all of the target, or one fragment. */
    offer_t offer;
    size_t first, bytes;
    onc_transfer_t transfer;
    mapping_t *mapping;
    bool has_waited;       /* for the application's work on the target */
    bool is_copied;        /* or the transfer has failed */
    bool sender_has_claim; /* so the data comes through the host */
    bool has_signalled;    /* so the sender needs no FIN */
    void *_Atomic data;    /* that the sender has sent through the host */
    send_reason_t declined;
} receive_t;

TAILQ_HEAD(receive_list, receive);

static int poll_receives(void);

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_RECEIVES);
static struct receive_list all = TAILQ_HEAD_INITIALIZER(all);
static struct receive_list without_data = TAILQ_HEAD_INITIALIZER(without_data);
static struct receive_list without_rts = TAILQ_HEAD_INITIALIZER(without_rts);
/* Those that are matched, unless they are with the engine or await a fragment. */
static worklist_t matched;
static onc_poller_t poller = {.poll = poll_receives};

/* With the lock held. With threads, an eager message's data may come before its RTS. */
static receive_t *find_or_add(neighbour_t *sender, uint64_t number, struct receive_list *incomplete,
                              struct receive_list *otherwise)
{
    receive_t *receive = number != 0 ? TAILQ_FIRST(incomplete) : NULL;
    while (receive != NULL && (receive->sender != sender || receive->rts.eager_number != number)) {
        receive = TAILQ_NEXT(receive, eager_link);
    }
    if (receive != NULL) {
        TAILQ_REMOVE(incomplete, receive, eager_link);
    } else {
        receive = allocate_or_abort(sizeof *receive);
        *receive = (receive_t){.sender = sender, .rts.eager_number = number};
        TAILQ_INSERT_TAIL(&all, receive, link);
        if (number != 0) {
            TAILQ_INSERT_TAIL(otherwise, receive, eager_link);
        }
    }
    return receive;
}

void receive_rts(neighbour_t *sender, const rts_t *rts)
{
    onc_lock(&lock);
    receive_t *receive = find_or_add(sender, rts->eager_number, &without_rts, &without_data);
    receive->rts = *rts;
    onc_unlock(&lock);
    compat_match(sender->link, rts->envelope, receive);
}

void receive_eager_data(neighbour_t *sender, uint64_t number, const void *data, size_t bytes)
{
    void *copy = memcpy(allocate_or_abort(bytes), data, bytes);
    ONC_LOCKED(&lock);
    find_or_add(sender, number, &without_data, &without_rts)->data = copy;
}

void receive_matched(void *message, mca_pml_base_request_t *request, const compat_ack_t *ack)
{
    receive_t *receive = message;
    block_t block = {(uintptr_t)request->req_addr, request->req_count, request->req_datatype};
    size_t bytes = MIN(receive->rts.envelope.bytes, block_bytes(block));
    receive->ack = *ack;
    receive->target = (location_t){.block = block, .bytes = bytes, .dense = block_is_dense(block)};
    receive->offer = receive->rts.data;
    receive->bytes = comes_in_fragments(&receive->rts) ? 0 : bytes;
    receive->to_device = (request->req_convertor.flags & CONVERTOR_ACCELERATOR) != 0;
    onc_poller_hold(&poller);
    worklist_add(&matched, &receive->work);
}

void receive_fragment(const fragment_t *fragment)
{
    receive_t *receive = (receive_t *)fragment->receive;
    ONC_LOCKED(&lock);
    receive->offer = fragment->data;
    receive->bytes = fragment->bytes;
    receive->declined = (send_reason_t)fragment->reason;
    worklist_add(&matched, &receive->work);
}

/* False if the sender moves the data, as it may for an eager message. */
static bool claim(receive_t *receive)
{
    const peer_t *sender = receive->sender->peer;
    uint64_t number = receive->rts.eager_number;
    if (number != 0 && !receive->sender_has_claim) {
        receive->sender_has_claim = receive->data != NULL || sender == NULL ||
                                    !take_claim(&receive->rts, sender, number + CLAIM_TAKEN);
    }
    return !receive->sender_has_claim;
}

static CUresult map_source(receive_t *receive)
{
    neighbour_t *sender = receive->sender;
    int export = (int)receive->offer.export;
    if (sender->mapping_backoff > 0) {
        sender->mapping_backoff--;
        return CUDA_ERROR_MAP_FAILED;
    }
    CUresult result = onc_mapping_acquire(receive->transfer.gpu, sender->peer, export,
                                          &receive->mapping, &receive->transfer.from.data.base);
    /* After any other kind has been refused, the sender uses its scratch. */
    if (reason_for(result, REASON_NO_IPC) == REASON_NO_IPC &&
        sender->peer->segment->exports[export].kind == EXPORT_PLAIN) {
        sender->mapping_backoff = MAPPING_BACKOFF;
    }
    return result;
}

static receive_t *receive_of(onc_transfer_t *transfer)
{
    return WORK_OF(transfer, receive_t, transfer);
}

/* An eager message is claimed only now, so that its sender never waits for our streams. */
static CUresult claim_and_map(onc_transfer_t *transfer)
{
    receive_t *receive = receive_of(transfer);
    receive->has_waited = true;
    if (transfer->from.memory == ONC_PAGEABLE) {
        return CUDA_SUCCESS;
    }
    if (!claim(receive)) {
        return CUDA_ERROR_ALREADY_ACQUIRED;
    }
    CUresult result = receive->sender->is_self ? CUDA_SUCCESS : map_source(receive);
    receive->declined = reason_for(result, REASON_NO_IPC);
    return result;
}

static void signal_sender(onc_transfer_t *transfer, onc_signal_t copied)
{
    receive_t *receive = receive_of(transfer);
    eager_claim_t *claim = claim_of(&receive->rts, receive->sender->peer);
    claim->copied = copied;
    claim->state = receive->rts.eager_number + CLAIM_LAUNCHED;
    receive->has_signalled = true;
}

static void note_end(onc_transfer_t *transfer, CUresult result)
{
    receive_t *receive = receive_of(transfer);
    bool from_host = transfer->from.memory == ONC_PAGEABLE;
    if (result != CUDA_SUCCESS && receive->has_signalled) {
        onc_transfer_abort(result);
    }
    /* Data that is still there afterwards is for ob1 to unpack. */
    if (result == CUDA_SUCCESS && from_host) {
        free(atomic_exchange(&receive->data, NULL));
    }
    receive->is_copied =
        from_host || (receive->has_waited ? !receive->sender_has_claim : claim(receive));
    if (receive->is_copied && receive->declined == REASON_NONE) {
        receive->declined = reason_for(result, REASON_CUDA_FAILED);
    }
    worklist_add(&matched, &receive->work);
}

/* Leaves the transfer without a GPU if ob1's fragments suit the host buffer better. */
static void describe_to_host(const receive_t *receive, onc_transfer_t *transfer)
{
    if (receive->target.dense && !end_has_gaps(&transfer->from) &&
        !comes_in_fragments(&receive->rts)) {
        transfer->gpu = onc_gpu_any();
    }
    transfer->to = end_at(block_start(receive->target.block), ONC_PAGEABLE);
}

/* REASON_NONE if the engine can make the copy. */
static send_reason_t describe(receive_t *receive)
{
    static const onc_transfer_hooks_t hooks = {claim_and_map, signal_sender, note_end};
    onc_transfer_t *transfer = &receive->transfer;
    location_t *target = &receive->target;
    void *data = receive->data;
    *transfer = (onc_transfer_t){.from = {ONC_DEVICE, receive->offer.layout},
                                 .bytes = receive->bytes,
                                 .is_observed = data == NULL && receive->rts.sees_signals != 0,
                                 .hooks = &hooks};
    if (!receive->to_device) {
        describe_to_host(receive, transfer);
        return transfer->gpu != NULL && data == NULL ? REASON_NONE : REASON_HOST_RECEIVER;
    }
    if (target->gpu == NULL && !locate(target->block, target->bytes, target)) {
        target->gpu = NULL;
        return REASON_SCATTERED;
    }
    transfer->gpu = target->gpu;
    transfer->to = location_end(target, receive->first);
    transfer->order = receive->has_waited ? ONC_AT_ONCE : ONC_AFTER_APPLICATION;
    if (data != NULL) {
        receive->sender_has_claim = true;
        transfer->from = end_at((uintptr_t)data, ONC_PAGEABLE);
        transfer->by_kernel = true;
    } else if (receive->sender->is_self && receive->rts.gpu != target->gpu->serial) {
        transfer->from.memory = ONC_MANAGED;
        return target->dense && !end_has_gaps(&transfer->from) ? REASON_NONE : REASON_SCATTERED;
    }
    return REASON_NONE;
}

typedef enum {
    RECEIVE_WAITS,
    RECEIVE_SUBMITTED,
    RECEIVE_IS_OVER
} receive_step_t;

/* For a message that the engine is not to copy. */
static receive_step_t decline(receive_t *receive, send_reason_t reason)
{
    if (!claim(receive)) {
        return receive->data != NULL ? RECEIVE_IS_OVER : RECEIVE_WAITS;
    }
    receive->declined = reason;
    return RECEIVE_IS_OVER;
}

static receive_step_t step(receive_t *receive)
{
    const peer_t *sender = receive->sender->peer;
    if (receive->is_copied || receive->declined != REASON_NONE) {
        return RECEIVE_IS_OVER;
    }
    if (receive->data == NULL && sender == NULL) {
        return decline(receive, REASON_NO_SHARED_MEMORY);
    }
    if (receive->data == NULL &&
        (receive->sender_has_claim || !onc_signal_is_given(receive->offer.ready, sender))) {
        return RECEIVE_WAITS;
    }
    if (receive->target.bytes == 0) {
        return decline(receive, REASON_NONE);
    }
    send_reason_t reason = describe(receive);
    if (reason != REASON_NONE) {
        return decline(receive, reason);
    }
    if (receive->bytes == 0) {
        return RECEIVE_IS_OVER; /* with nothing, so that it asks for its first fragment */
    }
    /* Our greeting comes with the reaper, which unmaps what the sender frees. */
    if (!receive->sender_has_claim && !neighbour_greet(receive->sender)) {
        return decline(receive, REASON_NO_SHARED_MEMORY);
    }
    onc_transfer_submit(&receive->transfer);
    return RECEIVE_SUBMITTED;
}

static bool step_in_pass(work_link_t *work, void *over)
{
    receive_step_t next = step(WORK_OF(work, receive_t, work));
    if (next == RECEIVE_IS_OVER) {
        worklist_add(over, work);
    }
    return next != RECEIVE_WAITS;
}

static void discard(receive_t *receive)
{
    TAILQ_REMOVE(&all, receive, link);
    free(receive->data);
    free(receive);
}

/* False if the message has no further fragment for us. */
static bool ask_for_fragment(receive_t *receive)
{
    size_t first = receive->first + receive->bytes;
    if (receive->declined != REASON_NONE || first == receive->target.bytes) {
        return false;
    }
    cts_t cts = {PACKET_CTS, receive->rts.send, (uintptr_t)receive, first,
                 receive->target.bytes - first};
    /* The fragment may come to another thread, which takes the receive over through the lock. */
    onc_lock(&lock);
    compat_link_t link = receive->sender->link;
    receive->first = first;
    receive->is_copied = false;
    onc_unlock(&lock);
    compat_notify(link, &cts, sizeof cts);
    return true;
}

/* False if it has more to do. */
static bool finish(receive_t *receive)
{
    bool eager = receive->rts.eager_number != 0;
    bool declined = receive->declined != REASON_NONE;
    /* This comes first, since the sender may free its buffer on hearing from us. */
    if (receive->mapping != NULL) {
        onc_mappings_release(&receive->mapping, 1);
        receive->mapping = NULL;
    }
    if (ask_for_fragment(receive)) {
        return false;
    }
    if (!receive->sender_has_claim && !receive->has_signalled) {
        fin_t fin = {PACKET_FIN, receive->rts.send, receive->declined, receive->ack};
        compat_notify(receive->sender->link, &fin, sizeof fin);
    }
    if (eager && declined && !receive->sender_has_claim) {
        receive->sender_has_claim = true;
        receive->is_copied = false;
        receive->declined = REASON_NONE;
        worklist_add(&matched, &receive->work);
        return false;
    }
    if (eager || !declined) {
        compat_receive_complete(receive->sender->link, &receive->ack, receive->data,
                                receive->rts.envelope.bytes);
    }
    onc_poller_release(&poller);
    onc_lock(&lock);
    if (eager && !receive->sender_has_claim) {
        TAILQ_REMOVE(&without_data, receive, eager_link);
    }
    discard(receive);
    onc_unlock(&lock);
    return true;
}

/* A completion callback may start and wait for other messages, so it runs outside the pass. */
static int poll_receives(void)
{
    worklist_t over = {0};
    int completed = 0;
    if (onc_driver_forbidden()) {
        return 0;
    }
    onc_reaper_give_way();
    worklist_pass(&matched, step_in_pass, &over);
    onc_transfers_poll();
    if (matched.added != NULL) {
        worklist_pass(&matched, step_in_pass, &over);
    }
    for (work_link_t *work = worklist_take(&over), *next = NULL; work != NULL; work = next) {
        next = work->next;
        completed += finish(WORK_OF(work, receive_t, work));
    }
    return completed;
}

void receives_stop(void)
{
    while (!TAILQ_EMPTY(&all)) {
        if (TAILQ_FIRST(&all)->mapping != NULL) {
            onc_mappings_release(&TAILQ_FIRST(&all)->mapping, 1);
        }
        discard(TAILQ_FIRST(&all));
    }
    TAILQ_INIT(&without_data);
    TAILQ_INIT(&without_rts);
    worklist_clear(&matched);
    poller.pending = 0;
}
