#include "messages/source.h"

#include "runtime/cuda/order.h"
#include "runtime/ipc/exports.h"
#include "runtime/shm/arena.h"
#include "runtime/util/clock.h"

#include <sys/param.h>

enum {
    CLAIMS = 2048,

    ALWAYS_MAPPED_BYTES = 1 << 20,
    /* Below this, two switches of the GPU between processes cost more than the way by the host. */
    WORTH_TWO_SWITCHES = 512 << 10,
    BURST_NANOSECONDS = 15000, /* less than any message takes through the host */
    SIGNAL_NANOSECONDS = 1000  /* what it costs to queue a signal */
};

static onc_mutex_t claim_lock = ONC_MUTEX(ONC_LOCK_CLAIMS);
static int claim_unit = -1;
static uint64_t eager_sends;

static _Atomic uint64_t last_send_time, last_query_nanoseconds;

/* False if there is no shared memory, or an older message still has the place. */
static bool open_claim(source_t *source, rts_t *rts)
{
    const peer_t *own = onc_segment_own();
    ONC_LOCKED(&claim_lock);
    if (claim_unit < 0 && (claim_unit = onc_arena_take(CLAIMS * sizeof(eager_claim_t))) >= 0) {
        memset(own->segment->arena[claim_unit], 0, CLAIMS * sizeof(eager_claim_t));
    }
    if (claim_unit >= 0) {
        eager_claim_t *claim =
            (eager_claim_t *)own->segment->arena[claim_unit] + ++eager_sends % CLAIMS;
        rts->eager_number = eager_sends * CLAIM_STATES;
        rts->claim_offset = (uint32_t)((char *)claim - (char *)own->segment);
        rts->sees_signals = source->receiver->peer != NULL;
        if (claim->state == 0) {
            claim->state = rts->eager_number + CLAIM_OPEN;
            source->claim = claim;
        }
    }
    return source->claim != NULL;
}

static send_reason_t export(source_t *source, const onc_pointer_t *pointer, offer_t *offer)
{
    if (source->receiver->is_self) {
        return REASON_NONE;
    }
    CUresult result = onc_export_acquire(source->data.gpu, pointer, &source->export);
    offer->export = source->export;
    return reason_for(result, REASON_NO_IPC);
}

/* Has the GPU tell the receiver when the application's work, and any copy to scratch, have ended.
 */
static send_reason_t signal_when_ready(source_t *source, size_t first, size_t bytes, offer_t *offer)
{
    onc_transfer_t copy = {.gpu = source->data.gpu,
                           .from = location_end(&source->data, first),
                           .to = end_at(offer->layout.base, ONC_DEVICE),
                           .bytes = source->chunk != NULL ? bytes : 0};
    send_reason_t reason =
        source->chunk != NULL ? export(source, &source->chunk->pointer, offer) : REASON_NONE;
    if (reason != REASON_NONE) {
        return reason;
    }
    CUresult result = onc_transfer_for_peer(&copy, &offer->ready);
    return reason_for(result, result == ONC_ERROR_NO_SHARED_MEMORY ? REASON_NO_SHARED_MEMORY
                                                                   : REASON_CUDA_FAILED);
}

/* With no room for all of it, the offer's address stays 0, and the message goes in fragments. */
static send_reason_t copy_to_scratch(source_t *source, offer_t *offer)
{
    const location_t *data = &source->data;
    offer->layout = (strided_t){0};
    if (onc_scratch_take(data->gpu, SCRATCH_SENDS, data->bytes, &source->chunk,
                         &offer->layout.base) == CUDA_SUCCESS) {
        return signal_when_ready(source, 0, data->bytes, offer);
    }
    /* Those buffers are made now, while the message can still go another way. */
    uint64_t unused = 0;
    return !source->eager && onc_scratch_share(FRAGMENTS_IN_SCRATCH) > 0 &&
                   onc_scratch_get(data->gpu, SCRATCH_FRAGMENTS, &unused) == CUDA_SUCCESS
               ? REASON_NONE
               : REASON_NO_SCRATCH;
}

bool source_next_fragment(source_t *source, const cts_t *cts, fragment_t *fragment)
{
    *fragment = (fragment_t){PACKET_FRAGMENT, cts->receive, REASON_CUDA_FAILED,
                             .bytes = MIN(cts->bytes, onc_scratch_share(FRAGMENTS_IN_SCRATCH))};
    if (!onc_gpu_alive(source->data.gpu)) {
        return true;
    }
    if (onc_scratch_take(source->data.gpu, SCRATCH_FRAGMENTS,
                         onc_scratch_share(FRAGMENTS_IN_SCRATCH), &source->chunk,
                         &fragment->data.layout.base) != CUDA_SUCCESS) {
        return false;
    }
    fragment->reason = signal_when_ready(source, cts->first, fragment->bytes, &fragment->data);
    return true;
}

static bool application_is_busy(onc_gpu_t *gpu)
{
    uint64_t start = clock_now();
    bool busy = !onc_order_is_clear(gpu);
    atomic_store_explicit(&last_query_nanoseconds, clock_now() - start, memory_order_relaxed);
    return busy;
}

/*
 * Under MPS, a query of a stream takes over a microsecond unless the device has just been
 * synchronised. Each send of a burst then queues a signal instead of making the query.
 */
static bool signal_beats_query(const source_t *source, bool in_burst)
{
    return in_burst && !source->alone && source->data.gpu->under_mps &&
           last_query_nanoseconds > SIGNAL_NANOSECONDS;
}

static bool is_backing_off(neighbour_t *neighbour)
{
    return neighbour->eager_backoff > 0 && neighbour->eager_backoff-- > 0;
}

static bool is_worth_mapping(location_t *data)
{
    if (data->pointer.exportable) {
        return data->bytes >= ALWAYS_MAPPED_BYTES || onc_export_recurs(&data->pointer);
    }
    return onc_export_by_handle(data->gpu, &data->pointer, data->bounds, false);
}

/* Whether the receiver can read the application's buffer. If so, this describes it. */
static bool describe_in_place(source_t *source, strided_t *strided)
{
    location_t *data = &source->data;
    *strided = (strided_t){.base = block_start(data->block)};
    return (source->receiver->is_self ? data->dense || !data->pointer.managed
                                      : is_worth_mapping(data)) &&
           (data->dense || (!source->eager && onc_packing_strided(data->block, strided)));
}

/*
 * Without MPS, a copy on each side makes the GPU switch between the processes twice. Several
 * messages share those switches, but a lone one is quicker through the host.
 */
static bool host_beats_scratch(const source_t *source, bool in_burst)
{
    const location_t *data = &source->data;
    return !source->eager && data->dense && source->receiver->takes_turns &&
           data->bytes < WORTH_TWO_SWITCHES && source->alone && !in_burst &&
           !application_is_busy(data->gpu);
}

/* ob1 copies an eager message to the host within the call, unless that is slower or would wait. */
static send_reason_t describe(source_t *source, bool in_burst, rts_t *rts)
{
    const location_t *data = &source->data;
    bool in_place = describe_in_place(source, &rts->data.layout);
    if (!in_place && host_beats_scratch(source, in_burst)) {
        return REASON_SMALL;
    }
    bool beats_host =
        !source->eager || ((in_place || !data->dense) && source->receiver->peer != NULL &&
                           !is_backing_off(source->receiver));
    bool needs_signal = (beats_host && (!in_place || signal_beats_query(source, in_burst))) ||
                        application_is_busy(data->gpu);
    if (source->eager && (!(beats_host || needs_signal) || !open_claim(source, rts))) {
        return REASON_SMALL;
    }
    rts->gpu = in_place && data->pointer.managed ? 0 : data->gpu->serial;
    if (!in_place) {
        return copy_to_scratch(source, &rts->data);
    }
    send_reason_t reason = export(source, &data->pointer, &rts->data);
    return reason == REASON_NONE && needs_signal ? signal_when_ready(source, 0, 0, &rts->data)
                                                 : reason;
}

send_reason_t source_describe(source_t *source, rts_t *rts)
{
    bool in_burst = clock_now() - last_send_time <= BURST_NANOSECONDS;
    ONC_IN_CONTEXT(source->data.gpu);
    send_reason_t reason = describe(source, in_burst, rts);
    atomic_store_explicit(&last_send_time, clock_now(), memory_order_relaxed);
    return reason;
}

void source_release(source_t *source)
{
    if (source->export >= 0) {
        onc_export_release(source->export);
    }
    if (source->chunk != NULL) {
        onc_scratch_give_back(source->chunk);
    }
    if (source->claim != NULL) {
        source->claim->state = 0;
    }
    source->export = -1;
    source->chunk = NULL;
    source->claim = NULL;
}

void sources_stop(void)
{
    if (claim_unit >= 0) {
        onc_arena_give_back(claim_unit, NULL, 0);
    }
    claim_unit = -1;
}
