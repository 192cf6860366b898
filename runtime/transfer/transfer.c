/*
 * Each GPU has a queue for unattended transfers and one for the rest, with a lane for each stream.
 * A transfer is submitted, may await a mark of the application's work, is ready in its lane, and
 * goes into a batch. One with a pageable end goes into several, one bounce buffer at a time, and
 * the CPU fills or empties one while the other moves.
 */
#include "runtime/transfer/transfer.h"

#include "runtime/cuda/order.h"
#include "runtime/progress/background.h"
#include "runtime/progress/progress.h"
#include "runtime/transfer/batch.h"
#include "runtime/transfer/host_copy.h"
#include "runtime/transfer/stalls.h"
#include "runtime/util/clock.h"

#include "opal/runtime/opal_progress.h"

#include <sched.h>
#include <sys/param.h>

enum {
    BOUNCE_BYTES = 1 << 20,
    BOUNCES_IN_FLIGHT = 2,
    LONG_LAUNCH_BYTES = 2 << 20,
    PIECE_BYTES = 512 << 10, /* of a download that counts; shorter ones cost more than they save */
    /* These keep one poll short. A row of the kernel's table costs far less than a driver call. */
    MOST_ROWS = 4096,
    ROWS_PER_DRIVER_CALL = 64,
    /* The background thread keeps looking for this long, since waking it costs a system call. */
    BACKGROUND_LOOKS = 100
};

TAILQ_HEAD(transfer_list, onc_transfer);

typedef struct {
    struct transfer_list ready;
    STAILQ_HEAD(, transfer_batch) running;
    int bounces;
} stream_lane_t;

typedef struct {
    onc_gpu_t *gpu;
    onc_poller_t *poller; /* NULL if it is private to one call of onc_transfer_run */
    int ended;            /* transfers that the poller still counts */
    worklist_t submitted;
    /* The rest belongs to the thread that has set this flag. */
    atomic_flag advancing;
    struct transfer_list marked;
    unsigned busy_lanes; /* a bit for each */
    stream_lane_t lanes[ONC_STREAM_COUNT];
} queue_t;

static int poll_attended(void);
static int poll_unattended(void);
static uint64_t end_in_background(void);

static onc_poller_t poller = {.poll = poll_attended};
static onc_poller_t unattended_poller = {.poll = poll_unattended};
static onc_chore_t chore = {.run = end_in_background};
static atomic_int looks_left;
static atomic_bool was_polled; /* since the background thread last looked */

static void end_transfer(onc_transfer_t *transfer, CUresult result)
{
    if (transfer->hooks != NULL) {
        transfer->hooks->ended(transfer, result);
    } else {
        onc_transfer_set_result(transfer, result);
    }
}

static void release(queue_t *queue, onc_transfer_t *transfer, CUresult result)
{
    transfer->error = transfer->error == CUDA_SUCCESS ? result : transfer->error;
    if (--transfer->holders == 0) {
        end_transfer(transfer, transfer->error);
        queue->ended++;
    }
}

static onc_stream_t stream_of(const queue_t *queue, const onc_transfer_t *transfer)
{
    if (transfer->order == ONC_IN_STREAM_ORDER) {
        return ONC_STREAM_MEMCPY;
    }
    if (queue->poller == NULL) {
        return ONC_STREAM_SETUP;
    }
    if (end_is_on_host(&transfer->to)) {
        return ONC_STREAM_DOWNLOADS;
    }
    return end_is_on_host(&transfer->from) ? ONC_STREAM_UPLOADS : ONC_STREAM_COPIES;
}

static void make_ready(queue_t *queue, onc_transfer_t *transfer)
{
    onc_stream_t stream = stream_of(queue, transfer);
    TAILQ_INSERT_TAIL(&queue->lanes[stream].ready, transfer, queued);
    queue->busy_lanes |= 1U << stream;
}

/* Those that one poll finds share a mark. The first holds it, and the others queue behind. */
static void admit_submitted(queue_t *queue)
{
    bool has_marked = false;
    for (work_link_t *link = worklist_take(&queue->submitted); link != NULL; link = link->next) {
        onc_transfer_t *transfer = WORK_OF(link, onc_transfer_t, link);
        if (transfer->order != ONC_AFTER_APPLICATION) {
            make_ready(queue, transfer);
            continue;
        }
        if (!has_marked) {
            transfer->error = onc_order_mark(&transfer->mark, queue->gpu);
            has_marked = transfer->error == CUDA_SUCCESS;
        }
        TAILQ_INSERT_TAIL(&queue->marked, transfer, queued);
    }
}

static bool may_take_kernel(const onc_transfer_t *transfer)
{
    return transfer->by_kernel || end_has_gaps(&transfer->from) || end_has_gaps(&transfer->to) ||
           !(end_is_on_host(&transfer->from) || end_is_on_host(&transfer->to));
}

/* Where a kernel may stall, it is the host that waits for the application's work. */
static void take_out_of_stream_order(queue_t *queue)
{
    struct transfer_list *ready = &queue->lanes[ONC_STREAM_MEMCPY].ready;
    /* Admitting them again also admits what other threads have submitted meanwhile. */
    for (bool has_taken = true; has_taken;) {
        has_taken = false;
        for (onc_transfer_t *transfer = TAILQ_FIRST(ready), *next = NULL; transfer != NULL;
             transfer = next) {
            next = TAILQ_NEXT(transfer, queued);
            if (may_take_kernel(transfer)) {
                TAILQ_REMOVE(ready, transfer, queued);
                transfer->order = ONC_AFTER_APPLICATION;
                worklist_add(&queue->submitted, &transfer->link);
                has_taken = true;
            }
        }
        if (has_taken) {
            admit_submitted(queue);
        }
    }
}

static void pass_marks(queue_t *queue)
{
    for (onc_transfer_t *transfer = NULL; (transfer = TAILQ_FIRST(&queue->marked)) != NULL;) {
        if (transfer->error == CUDA_SUCCESS) {
            CUresult result = onc_event_poll(&transfer->mark);
            if (result == CUDA_ERROR_NOT_READY) {
                return;
            }
            transfer->error = result;
        }
        onc_event_clear(&transfer->mark);
        TAILQ_REMOVE(&queue->marked, transfer, queued);
        make_ready(queue, transfer);
    }
}

static bool needs_bounce(const onc_transfer_t *transfer)
{
    return transfer->from.memory == ONC_PAGEABLE || transfer->to.memory == ONC_PAGEABLE;
}

static size_t bytes_left(const onc_transfer_t *transfer)
{
    return transfer->bytes - transfer->started_bytes;
}

static size_t bytes_of_next_part(const onc_transfer_t *transfer)
{
    size_t most = needs_bounce(transfer) ? BOUNCE_BYTES : SIZE_MAX;
    if (transfer->counts_in != NULL) {
        most = MIN(most, PIECE_BYTES);
    }
    if (transfer->limited_by != NULL) {
        uint64_t limit = *transfer->limited_by;
        most = MIN(most, limit - transfer->started_bytes);
    }
    return MIN(bytes_left(transfer), most);
}

/* With room for the first of the lane's transfers. NULL if out of memory. */
static transfer_batch_t *new_batch(const queue_t *queue, onc_stream_t stream, unsigned *capacity)
{
    size_t bounced = 0;
    unsigned cost = 0;
    *capacity = 0;
    for (const onc_transfer_t *transfer = TAILQ_FIRST(&queue->lanes[stream].ready);
         transfer != NULL && cost < MOST_ROWS && bounced < BOUNCE_BYTES;
         transfer = TAILQ_NEXT(transfer, queued), ++*capacity) {
        bool is_row = !transfer->atomic && (transfer->by_kernel || stream == ONC_STREAM_COPIES ||
                                            stream == ONC_STREAM_MEMCPY);
        size_t wanted = needs_bounce(transfer) ? roundup(bytes_left(transfer), VECTOR_BYTES) : 0;
        /* Only the first is split, so a small transfer is never left half done. */
        if (*capacity > 0 && bounced + wanted > BOUNCE_BYTES) {
            break;
        }
        cost += is_row ? 1 : ROWS_PER_DRIVER_CALL;
        bounced += wanted;
    }
    transfer_batch_t *batch = malloc(sizeof *batch + *capacity * sizeof(batch_part_t));
    if (batch == NULL) {
        return NULL;
    }
    *batch = (transfer_batch_t){.gpu = queue->gpu, .stream = stream, .parts = (void *)(batch + 1)};
    if (bounced > 0 &&
        (batch->bounce = onc_pinned_take(queue->gpu, MIN(bounced, BOUNCE_BYTES))) == NULL) {
        free(batch);
        return NULL;
    }
    return batch;
}

static void add_part(transfer_batch_t *batch, onc_transfer_t *transfer, size_t *bounced)
{
    batch_part_t *part = &batch->parts[batch->count++];
    *part = (batch_part_t){transfer, transfer->started_bytes, bytes_of_next_part(transfer),
                           .in_bounce = *bounced};
    if (needs_bounce(transfer)) {
        *bounced += roundup(part->bytes, VECTOR_BYTES);
    }
    if (batch->bounce != NULL && transfer->from.memory == ONC_PAGEABLE) {
        memcpy(batch->bounce->memory + part->in_bounce,
               (const char *)transfer->from.data.base + part->first, part->bytes);
    }
    transfer->started_bytes += part->bytes;
    batch->bytes += part->bytes;
    transfer->holders++;
}

/* A transfer with more to come goes to the back, so that it keeps no small one waiting. */
static void gather(queue_t *queue, transfer_batch_t *batch, unsigned capacity)
{
    struct transfer_list *ready = &queue->lanes[batch->stream].ready;
    for (size_t bounced = 0; capacity > 0; capacity--) {
        onc_transfer_t *transfer = TAILQ_FIRST(ready);
        CUresult result = transfer->error;
        if (result == CUDA_SUCCESS && transfer->started_bytes == 0 && transfer->hooks != NULL &&
            transfer->hooks->starting != NULL) {
            result = transfer->hooks->starting(transfer);
        }
        if (result == CUDA_ERROR_NOT_READY) {
            return;
        }
        TAILQ_REMOVE(ready, transfer, queued);
        if (result == CUDA_SUCCESS && bytes_of_next_part(transfer) > 0) {
            add_part(batch, transfer, &bounced);
        }
        if (result == CUDA_SUCCESS && bytes_left(transfer) > 0) {
            TAILQ_INSERT_TAIL(ready, transfer, queued);
        } else {
            release(queue, transfer, result);
        }
    }
}

static void end_batch(queue_t *queue, transfer_batch_t *batch, CUresult result)
{
    for (const batch_part_t *part = batch->parts; part < batch->parts + batch->count; part++) {
        onc_transfer_t *transfer = part->transfer;
        bool has_arrived = result == CUDA_SUCCESS && transfer->error == CUDA_SUCCESS;
        if (has_arrived && batch->bounce != NULL && transfer->to.memory == ONC_PAGEABLE) {
            (transfer->bytes > BOUNCE_BYTES ? copy_past_cache : memcpy)(
                (char *)transfer->to.data.base + part->first,
                batch->bounce->memory + part->in_bounce, part->bytes);
        }
        if (has_arrived && transfer->counts_in != NULL) {
            *transfer->counts_in = part->first + part->bytes;
        }
        release(queue, transfer, result);
    }
    onc_flag_give_back(batch->gpu, &batch->flag);
    onc_pinned_give_back(batch->bounce);
    onc_pinned_give_back(batch->table);
    free(batch);
}

/* Other processes may be waiting for the lock of an atomic update, which needs no MPI call to end.
 */
static void watch_atomics(const transfer_batch_t *batch)
{
    for (const batch_part_t *part = batch->parts; part < batch->parts + batch->count; part++) {
        if (part->transfer->atomic) {
            looks_left = BACKGROUND_LOOKS;
            onc_chore_wake(&chore);
            return;
        }
    }
}

static void start_batch(queue_t *queue, onc_stream_t stream)
{
    stream_lane_t *lane = &queue->lanes[stream];
    unsigned capacity = 0;
    bool alive = onc_gpu_alive(queue->gpu);
    transfer_batch_t *batch = alive ? new_batch(queue, stream, &capacity) : NULL;
    if (batch == NULL) {
        onc_transfer_t *first = TAILQ_FIRST(&lane->ready);
        TAILQ_REMOVE(&lane->ready, first, queued);
        release(queue, first, alive ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_CONTEXT_IS_DESTROYED);
        return;
    }
    ONC_IN_CONTEXT(queue->gpu);
    gather(queue, batch, capacity);
    CUresult result = batch->count > 0 ? batch_launch(batch) : CUDA_SUCCESS;
    if (batch->count > 0 && result == CUDA_SUCCESS) {
        watch_atomics(batch);
        STAILQ_INSERT_TAIL(&lane->running, batch, link);
        lane->bounces += batch->bounce != NULL;
    } else {
        end_batch(queue, batch, result);
    }
}

/* Batches end in order, so only the oldest is asked about. */
static void end_finished(queue_t *queue, stream_lane_t *lane)
{
    for (transfer_batch_t *batch = NULL; (batch = STAILQ_FIRST(&lane->running)) != NULL;) {
        CUresult result = batch_poll(batch);
        if (result == CUDA_ERROR_NOT_READY) {
            return;
        }
        bool has_bounce = batch->bounce != NULL;
        STAILQ_REMOVE_HEAD(&lane->running, link);
        lane->bounces -= has_bounce;
        end_batch(queue, batch, result);
        /* The copy engine gets its next part before the CPU empties another buffer. */
        if (has_bounce) {
            return;
        }
    }
}

/*
 * Copies within the GPU gather while a launch is running, and then share the next. After a long one
 * of messages, that is queued at once, so that the GPU does not pause between them.
 */
static bool may_start(const stream_lane_t *lane)
{
    const onc_transfer_t *next = TAILQ_FIRST(&lane->ready);
    const transfer_batch_t *running = STAILQ_FIRST(&lane->running);
    return next != NULL && (running == NULL ||
                            (next->unattended && running->bytes >= LONG_LAUNCH_BYTES &&
                             STAILQ_NEXT(running, link) == NULL) ||
                            ((end_is_on_host(&next->from) || end_is_on_host(&next->to)) &&
                             lane->bounces < BOUNCES_IN_FLIGHT));
}

static void advance(queue_t *queue)
{
    admit_submitted(queue);
    /* It is counted before we look for side work, which may begin at any moment. */
    bool in_stream_order = !TAILQ_EMPTY(&queue->lanes[ONC_STREAM_MEMCPY].ready);
    if (in_stream_order) {
        stalls_count_unclaimed(1);
        if (onc_kernels_may_stall(queue->gpu)) {
            take_out_of_stream_order(queue);
        }
    }
    pass_marks(queue);
    for (unsigned lanes = queue->busy_lanes; lanes != 0; lanes &= lanes - 1) {
        onc_stream_t stream = (onc_stream_t)__builtin_ctz(lanes);
        stream_lane_t *lane = &queue->lanes[stream];
        end_finished(queue, lane);
        if (may_start(lane)) {
            start_batch(queue, stream);
        }
        if (TAILQ_EMPTY(&lane->ready) && STAILQ_EMPTY(&lane->running)) {
            queue->busy_lanes &= ~(1U << stream);
        }
    }
    if (in_stream_order) {
        stalls_count_unclaimed(-1);
    }
}

static void end_atomics(queue_t *queue)
{
    end_finished(queue, &queue->lanes[ONC_STREAM_COPIES]);
}

static void for_each_queue(onc_part_t which, void (*action)(queue_t *queue))
{
    for (onc_gpu_t *gpu = gpus_first(); gpu != NULL; gpu = gpu->next) {
        queue_t *queue = gpu->parts[which];
        if (queue != NULL && !atomic_flag_test_and_set(&queue->advancing)) {
            action(queue);
            if (queue->ended > 0) {
                queue->poller->pending -= queue->ended;
                queue->ended = 0;
            }
            atomic_flag_clear_explicit(&queue->advancing, memory_order_release);
        }
    }
}

/* Those who submitted the transfers complete the requests, and count them. */
static int poll_attended(void)
{
    if (poller.pending > 0 && !onc_driver_forbidden()) {
        atomic_store_explicit(&was_polled, true, memory_order_relaxed);
        for_each_queue(ONC_PART_TRANSFERS, advance);
    }
    return 0;
}

static int poll_unattended(void)
{
    if (unattended_poller.pending > 0 && !onc_driver_forbidden()) {
        for_each_queue(ONC_PART_UNATTENDED_TRANSFERS, advance);
    }
    return 0;
}

void onc_transfers_poll(void)
{
    poll_unattended();
    poll_attended();
}

bool onc_transfers_poll_unattended(void)
{
    poll_unattended();
    return unattended_poller.pending > 0;
}

static uint64_t end_in_background(void)
{
    if (!atomic_exchange(&was_polled, false)) {
        for_each_queue(ONC_PART_TRANSFERS, end_atomics);
    }
    return poller.pending > 0 || looks_left-- > 0 ? MILLISECOND : ONC_UNTIL_WOKEN;
}

static CUresult open_queue(onc_gpu_t *gpu, queue_t *queue, onc_poller_t *counting)
{
    queue->gpu = gpu;
    queue->poller = counting;
    TAILQ_INIT(&queue->marked);
    for (stream_lane_t *lane = queue->lanes; lane < queue->lanes + ONC_STREAM_COUNT; lane++) {
        TAILQ_INIT(&lane->ready);
        STAILQ_INIT(&lane->running);
    }
    return CUDA_SUCCESS;
}

static CUresult open_attended(onc_gpu_t *gpu, void *part)
{
    return open_queue(gpu, part, &poller);
}

static CUresult open_unattended(onc_gpu_t *gpu, void *part)
{
    return open_queue(gpu, part, &unattended_poller);
}

/* Transfers that are left belong to requests that the program never completed. */
static void close_queue(void *part, bool context_alive)
{
    queue_t *queue = part;
    for (onc_stream_t stream = 0; stream < ONC_STREAM_COUNT; stream++) {
        stream_lane_t *lane = &queue->lanes[stream];
        for (transfer_batch_t *batch = NULL; (batch = STAILQ_FIRST(&lane->running)) != NULL;) {
            batch_abandon(batch, context_alive);
            STAILQ_REMOVE_HEAD(&lane->running, link);
            batch->count = 0;
            end_batch(queue, batch, CUDA_SUCCESS);
        }
    }
}

static void add(queue_t *queue, onc_transfer_t *transfer)
{
    transfer->holders = 1;
    atomic_store_explicit(&transfer->result, CUDA_ERROR_NOT_READY, memory_order_relaxed);
    worklist_add(&queue->submitted, &transfer->link);
}

void onc_transfer_submit(onc_transfer_t *transfer)
{
    static const onc_part_class_t classes[] = {{sizeof(queue_t), open_attended, close_queue},
                                               {sizeof(queue_t), open_unattended, close_queue}};
    queue_t *queue = NULL;
    onc_part_t which = transfer->unattended ? ONC_PART_UNATTENDED_TRANSFERS : ONC_PART_TRANSFERS;
    CUresult result =
        onc_gpu_part(transfer->gpu, which, &classes[transfer->unattended], (void **)&queue);
    if (result == CUDA_SUCCESS) {
        onc_poller_hold(queue->poller);
        add(queue, transfer);
    } else {
        end_transfer(transfer, result);
    }
}

CUresult onc_transfer_await(const onc_transfer_t *transfer)
{
    for (bool is_first = true; onc_transfer_result(transfer) == CUDA_ERROR_NOT_READY;
         is_first = false) {
        if (onc_driver_forbidden()) {
            onc_transfer_abort(CUDA_ERROR_NOT_PERMITTED);
        }
        (void)(!is_first && opal_progress_yield_when_idle && sched_yield());
        onc_transfers_poll();
    }
    return onc_transfer_result(transfer);
}

CUresult onc_transfer_run(onc_transfer_t *transfer)
{
    queue_t queue = {0};
    open_queue(transfer->gpu, &queue, NULL);
    add(&queue, transfer);
    for (advance(&queue); transfer->holders > 0; advance(&queue)) {
        (void)(opal_progress_yield_when_idle && sched_yield());
    }
    return transfer->error;
}
