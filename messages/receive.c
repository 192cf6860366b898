/* The receiver's side: has the transfer engine copy the messages that have been paired. */
#include "messages/direct.h"

#include "messages/marks.h"
#include "messages/relay.h"
#include "runtime/cuda/hooks.h"
#include "runtime/cuda/idle.h"
#include "runtime/ipc/mappings.h"
#include "runtime/memory/host_scratch.h"
#include "runtime/topology/nvml.h"
#include "runtime/util/clock.h"

#include <sys/param.h>

enum {
    /* A refused mapping is slow and flushes the cache, and the next is likely to be refused too. */
    MAPPING_BACKOFF = 255,
    /* Over PCI Express, a copy engine reads in longer pieces than a kernel, but starts later. */
    SHORTEST_BY_COPY_ENGINE = 256 << 10,
    MAPPINGS_AT_A_TIME = 64,
    LONGEST_SORTED = 64
};

/* Those that are ready wait for the next of their burst, for about what a second launch costs. */
static const uint64_t gathering_time = 6 * MICROSECOND;
static const uint64_t gathering_time_in_turns = 60 * MICROSECOND;
static const uint64_t gathering_time_for_each = MICROSECOND;

static struct message_list waiting = TAILQ_HEAD_INITIALIZER(waiting); /* for either side's mark */
static struct message_list gathered = TAILQ_HEAD_INITIALIZER(gathered);
static unsigned gathered_count;
static uint64_t last_gathered;
static worklist_t copied;

void receive_prepare(message_t *message)
{
    const location_t *location = &message->location;
    message->direct.follows_side_work = onc_application.has_side_work;
    if (!neighbours_greet()) {
        message->reason = REASON_NO_SHARED_MEMORY;
    } else if (!location_holds(location, 1)) {
        message->reason = REASON_SCATTERED;
    } else {
        message->reason = reason_for(location_describe(location, message->block, &message->end),
                                     REASON_CUDA_FAILED);
    }
}

void receive_expect_nothing(message_t *message)
{
    if (message->direct.burst != 0 && message->direct.burst == burst.number && burst.expected > 0) {
        burst.expected--;
    }
    message->direct.burst = 0;
}

void receive_pair(message_t *message, neighbour_t *sender, message_descriptor_t *descriptor)
{
    GUARDED;
    message->direct.sender = sender;
    message->direct.descriptor = descriptor;
    message->direct.is_paired = true;
    count_add(&message->parts, 1);
    sender->awaited++;
    message_needs_polls(message);
    mark_await(message, NULL);
    direct_move_to(message, &waiting);
    progress_note(sender);
    if (!message->call.blocking) {
        progress_watch();
    }
}

static size_t wanted_bytes(const message_t *message)
{
    return MIN(message->direct.descriptor->bytes, block_bytes(message->block));
}

/* The last use of its descriptor, which the sender may fill again once it has the reply. */
static void close_receive(message_t *message)
{
    const message_descriptor_t *descriptor = message->direct.descriptor;
    direct_move_to(message, NULL);
    receive_expect_nothing(message);
    message->direct.source = descriptor->source;
    message->direct.tag = descriptor->tag;
    message->direct.bytes = descriptor->bytes;
    message->direct.sender->awaited--;
    progress_note(NULL);
}

static void set_status(message_t *message, int error)
{
    message->status.MPI_SOURCE = message->direct.source;
    message->status.MPI_TAG = message->direct.tag;
    message->status._ucount = message->direct.bytes;
    message->status.MPI_ERROR = error;
}

static void end_copied(message_t *message)
{
    bool fits = message->direct.bytes <= block_bytes(message->block);
    set_status(message, fits ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    message_end_part(message);
}

static void resent_data_ended(message_t *message, const ompi_status_public_t *status)
{
    set_status(message, status->MPI_ERROR);
    relay_deliver(message);
}

/* The reply frees the slot, so the receive with its tag has to be posted first. */
static void receive_again(message_t *message)
{
    neighbour_t *sender = message->direct.sender;
    message_descriptor_t *descriptor = message->direct.descriptor;
    relay_prepare_receive(message);
    if (message->status.MPI_ERROR != MPI_SUCCESS) {
        onc_transfer_abort(CUDA_ERROR_OUT_OF_MEMORY);
    }
    relay_post_receive(message, &message->lowers[1], descriptor->source,
                       compat_resend_tag(neighbour_slot_of(sender, descriptor)), resent_data_ended);
    GUARDED;
    neighbour_reply(sender, descriptor, REPLY_DECLINED);
}

/* If the sender has said that it sends the data again, it ignores the reason. */
static void decline(message_t *message, send_reason_t reason)
{
    message->direct.descriptor->reason = (uint8_t)reason;
    close_receive(message);
    message_defer(message, receive_again);
}

static bool close_if_resent(message_t *message)
{
    GUARDED;
    bool is_resent =
        message->direct.list == &waiting && message->direct.descriptor->state == DATA_RESENT;
    if (is_resent) {
        close_receive(message);
    }
    return is_resent;
}

/* pml/ob1 would search past that data for each further receive, until this one had been posted. */
void receive_resent_data(message_t *message)
{
    if (close_if_resent(message)) {
        receive_again(message);
    }
}

/* Once it has all that the sender has made ready so far. */
static void go_on(message_t *message)
{
    message_descriptor_t *descriptor = message->direct.descriptor;
    if (descriptor->in_fragments && message->direct.first < wanted_bytes(message)) {
        atomic_store_explicit(&descriptor->state, DATA_PENDING, memory_order_relaxed);
        neighbour_reply(message->direct.sender, descriptor, REPLY_MORE);
        direct_move_to(message, &waiting);
        progress_note(message->direct.sender);
    } else {
        close_receive(message);
        neighbour_reply(message->direct.sender, descriptor, REPLY_DONE);
        message_defer(message, end_copied);
    }
}

static bool crosses_pcie(const onc_gpu_t *gpu, const export_t *export)
{
    return memcmp(&export->gpu, &gpu->uuid, sizeof gpu->uuid) != 0 &&
           !onc_nvlink_joins(&gpu->uuid, &export->gpu, 1);
}

static CUresult map(message_t *message, neighbour_t *sender)
{
    onc_transfer_t *transfer = &message->transfer;
    peer_t *peer = neighbour_segment(sender);
    int index = message->direct.descriptor->export;
    if (peer == NULL || (sender->mapping_backoff > 0 && sender->mapping_backoff-- > 0)) {
        return CUDA_ERROR_MAP_FAILED;
    }
    const export_t *export = &peer->segment->exports[index];
    CUresult result = onc_mapping_acquire(transfer->gpu, peer, index, &message->direct.mapping,
                                          &transfer->from.data.base);
    /* After any other kind has been refused, the sender uses its scratch. */
    if (reason_for(result, REASON_NO_IPC) == REASON_NO_IPC && export->kind == EXPORT_PLAIN) {
        sender->mapping_backoff = MAPPING_BACKOFF;
    }
    transfer->by_copy_engine = result == CUDA_SUCCESS &&
                               transfer->bytes >= SHORTEST_BY_COPY_ENGINE &&
                               crosses_pcie(transfer->gpu, export);
    return result;
}

/* An eager message is claimed only as its copy starts, so that its sender never waits for us. */
static bool claim(const message_t *message)
{
    message_descriptor_t *descriptor = message->direct.descriptor;
    uint32_t ready = DATA_READY;
    return !descriptor->is_eager ||
           atomic_compare_exchange_strong(&descriptor->state, &ready, DATA_CLAIMED);
}

static CUresult map_source(onc_transfer_t *transfer)
{
    message_t *message = message_of(transfer);
    neighbour_t *sender = message->direct.sender;
    bool needs_mapping = !sender->is_self && !end_is_on_host(&transfer->from);
    CUresult result = needs_mapping ? map(message, sender) : CUDA_SUCCESS;
    message->reason = reason_for(result, REASON_NO_IPC);
    return result == CUDA_SUCCESS && !claim(message) ? CUDA_ERROR_ALREADY_ACQUIRED : result;
}

static void note_copy(onc_transfer_t *transfer, CUresult result)
{
    onc_transfer_set_result(transfer, result);
    worklist_add(&copied, &message_of(transfer)->work);
}

static const char *in_host_scratch(const message_t *message)
{
    return onc_host_scratch_of(message->direct.sender->peer) + message->direct.descriptor->address;
}

/* The engine bounces what could not be pinned. */
static onc_end_t end_in_host_scratch(const message_t *message)
{
    pinned_t *pinned = onc_host_scratch_pinned(message->gpu, message->direct.sender->peer);
    return pinned != NULL ? end_in_pinned(pinned, message->direct.descriptor->address)
                          : end_at((uintptr_t)in_host_scratch(message), ONC_PAGEABLE);
}

/* REASON_NONE if the engine can make the copy. */
static send_reason_t describe(message_t *message)
{
    static const onc_transfer_hooks_t hooks = {.starting = map_source, .ended = note_copy};
    const message_descriptor_t *descriptor = message->direct.descriptor;
    onc_transfer_t *transfer = &message->transfer;
    size_t left = wanted_bytes(message) - message->direct.first;
    *transfer = (onc_transfer_t){
        .gpu = message->gpu,
        .from = end_at(descriptor->address, ONC_DEVICE),
        .bytes = descriptor->in_fragments ? MIN(left, descriptor->fragment_bytes) : left,
        .hooks = &hooks};
    if (descriptor->has_gaps) {
        transfer->from.data = descriptor->layout;
    }
    if (message->gpu == NULL) {
        transfer->gpu = block_is_dense(message->block) ? onc_gpu_any() : NULL;
        transfer->to = end_at(block_start(message->block) + message->direct.first, ONC_PAGEABLE);
        if (transfer->gpu == NULL || !neighbours_greet()) {
            return REASON_HOST_RECEIVER;
        }
    } else if (message->reason != REASON_NONE || message->mark.result != CUDA_SUCCESS) {
        return message->reason != REASON_NONE ? message->reason : REASON_CUDA_FAILED;
    } else if (!location_holds(&message->location, wanted_bytes(message))) {
        return REASON_SCATTERED;
    } else {
        transfer->to = message->end;
        transfer->to.data.first = message->direct.first;
        if (descriptor->is_on_host) {
            transfer->from = end_in_host_scratch(message);
            transfer->limited_by = &descriptor->bytes_on_host;
        }
        transfer->unattended =
            !descriptor->has_gaps || onc_transfer_load_kernels(message->gpu) == CUDA_SUCCESS;
    }
    /* The copy would end only in the receiver's next call, and a claim would keep the sender until
     * then. */
    if (descriptor->is_eager && !transfer->unattended && !message->call.blocking) {
        return message->gpu == NULL ? REASON_HOST_RECEIVER : REASON_GPU_BUSY;
    }
    if (message->direct.sender->is_self && descriptor->gpu != transfer->gpu->serial) {
        transfer->from.memory = ONC_MANAGED;
        return descriptor->has_gaps || end_has_gaps(&transfer->to) ? REASON_SCATTERED : REASON_NONE;
    }
    return REASON_NONE;
}

static void copy_on_host(message_t *message)
{
    if (!block_is_dense(message->block) || !claim(message)) {
        decline(message, REASON_HOST_RECEIVER);
        return;
    }
    memcpy((void *)block_start(message->block), in_host_scratch(message), wanted_bytes(message));
    go_on(message);
}

static void start_copy(message_t *message, bool may_recur)
{
    bool wants_data = wanted_bytes(message) > 0;
    bool is_on_host = wants_data && message->direct.descriptor->is_on_host;
    direct_move_to(message, NULL);
    if (is_on_host && neighbour_segment(message->direct.sender) == NULL) {
        decline(message, REASON_NO_SHARED_MEMORY);
        return;
    }
    if (is_on_host && message->gpu == NULL) {
        copy_on_host(message);
        return;
    }
    send_reason_t reason = wants_data ? describe(message) : REASON_NONE;
    if (reason != REASON_NONE || (!wants_data && !claim(message))) {
        decline(message, reason);
    } else if (!wants_data || message->transfer.bytes == 0) {
        go_on(message);
    } else {
        message->transfer.may_recur = may_recur;
        onc_transfer_submit(&message->transfer);
    }
}

/* In the order of their posts, so that the launch is the same each time. */
static void add_to_gathered(message_t *message)
{
    direct_move_to(message, &gathered);
    message_t *before = message;
    for (int steps = 0; steps < LONGEST_SORTED; steps++) {
        message_t *earlier = TAILQ_PREV(before, message_list, direct.link);
        if (earlier == NULL || earlier->posted.number <= message->posted.number) {
            break;
        }
        before = earlier;
    }
    if (before != message) {
        TAILQ_REMOVE(&gathered, message, direct.link);
        TAILQ_INSERT_BEFORE(before, message, direct.link);
    }
    /* This write fetches the cache line for the claim, together with those of the others. */
    message->direct.descriptor->reason = REASON_NONE;
}

/* An upload follows the sender's download, but a receiver on the host copies all at once. */
static bool can_begin(const message_t *message)
{
    const message_descriptor_t *descriptor = message->direct.descriptor;
    return !descriptor->is_on_host ||
           descriptor->bytes_on_host >= (message->gpu != NULL ? 1 : wanted_bytes(message));
}

/*
 * Some programs, such as PyFR, post a receive while kernels on their own stream have yet to read
 * its buffer, and wait for those before their next MPI call. That works without us, because
 * Open MPI writes the buffer only in a call that makes progress. So we do the same beside such
 * work.
 */
static bool may_still_be_read(const message_t *message, uint64_t now)
{
    return now == 0 && message->direct.follows_side_work && onc_application.has_side_work;
}

static void gather(uint64_t now)
{
    for (message_t *message = TAILQ_FIRST(&waiting), *next = NULL; message != NULL;
         message = next) {
        next = TAILQ_NEXT(message, direct.link);
        uint32_t state =
            atomic_load_explicit(&message->direct.descriptor->state, memory_order_acquire);
        if (state == DATA_RESENT) {
            decline(message, REASON_NONE);
        } else if (state == DATA_READY && mark_is_passed(message) && can_begin(message) &&
                   !may_still_be_read(message, now)) {
            add_to_gathered(message);
            receive_expect_nothing(message);
            last_gathered = now;
            gathered_count++;
        }
    }
}

/* A burst whose last messages are late is waited for only once. */
void receives_advance(uint64_t now)
{
    gather(now);
    uint64_t patience = (neighbours_take_turns() ? gathering_time_in_turns : gathering_time) +
                        MIN(gathered_count, LONGEST_SORTED) * gathering_time_for_each;
    if (TAILQ_EMPTY(&gathered) ||
        (burst.expected > 0 && now != 0 && now < last_gathered + patience)) {
        return;
    }
    bool is_whole = burst.expected == 0 && !burst.was_split;
    burst.was_split |= !is_whole;
    burst.expected = now != 0 ? 0 : burst.expected;
    gathered_count = 0;
    while (!TAILQ_EMPTY(&gathered)) {
        start_copy(TAILQ_FIRST(&gathered), is_whole);
    }
}

/* This comes before the replies, since a sender may free its buffer on hearing from us. */
static void release_mappings(work_link_t *work)
{
    mapping_t *mappings[MAPPINGS_AT_A_TIME];
    for (int count = 0; work != NULL; work = work->next) {
        message_t *message = WORK_OF(work, message_t, work);
        mappings[count] = message->direct.mapping;
        count += message->direct.mapping != NULL;
        message->direct.mapping = NULL;
        if (count == MAPPINGS_AT_A_TIME || work->next == NULL) {
            onc_mappings_release(mappings, count);
            count = 0;
        }
    }
}

void receives_take_copies(void)
{
    work_link_t *work = worklist_take(&copied);
    if (work == NULL) {
        return;
    }
    release_mappings(work);
    GUARDED;
    for (work_link_t *next = NULL; work != NULL; work = next) {
        message_t *message = WORK_OF(work, message_t, work);
        CUresult result = onc_transfer_result(&message->transfer);
        next = work->next;
        if (result != CUDA_SUCCESS) {
            decline(message, message->reason != REASON_NONE
                                 ? message->reason
                                 : reason_for(result, REASON_CUDA_FAILED));
        } else {
            message->direct.first += message->transfer.bytes;
            go_on(message);
        }
    }
}

void receives_stop(void)
{
    TAILQ_INIT(&waiting);
    TAILQ_INIT(&gathered);
    release_mappings(worklist_take(&copied));
}
