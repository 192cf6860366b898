#include "messages/source.h"

#include "messages/settings.h"
#include "runtime/cuda/order.h"
#include "runtime/datatype/packing.h"
#include "runtime/ipc/eligibility.h"
#include "runtime/ipc/exports.h"
#include "runtime/kernels/launcher.h"
#include "runtime/shm/arena.h"
#include "runtime/util/clock.h"

#include <sys/param.h>

enum {
    TICKETS = 2048,
    ALWAYS_MAPPED_BYTES = 1 << 20,
    BURST_NANOSECONDS = 15000,    /* less than any message takes through the host */
    WRITE_CALL_NANOSECONDS = 1000 /* what queuing a write to a flag costs */
};

static onc_mutex_t ticket_lock = ONC_MUTEX(ONC_LOCK_TICKETS);
static int ticket_unit = -1;
static uint64_t last_ticket;

static _Atomic uint64_t last_send_time, last_query_nanoseconds;

/* False if there is no shared memory, or an older message still holds the word. */
static bool reserve_ticket(descriptor_t *descriptor)
{
    peer_t *own = onc_segment_own();
    onc_lock(&ticket_lock);
    if (ticket_unit < 0 && (ticket_unit = onc_arena_take(TICKETS * sizeof(uint64_t))) >= 0) {
        memset(own->segment->arena[ticket_unit], 0, TICKETS * sizeof(uint64_t));
    }
    bool reserved = false;
    if (ticket_unit >= 0) {
        descriptor->ticket = ++last_ticket;
        descriptor->ticket_offset =
            (uint32_t)(own->segment->arena[ticket_unit] - (char *)own->segment +
                       last_ticket % TICKETS * sizeof(uint64_t));
        uint64_t vacant = 0;
        reserved = atomic_compare_exchange_strong(word_at(own, descriptor->ticket_offset), &vacant,
                                                  descriptor->ticket);
    }
    onc_unlock(&ticket_lock);
    return reserved;
}

static send_reason_t export(source_t *source, const onc_pointer_t *pointer, place_t *place)
{
    if (source->receiver->is_self) {
        return REASON_NONE;
    }
    CUresult result = onc_export_acquire(source->data.gpu, pointer, &source->export);
    place->export = source->export;
    return reason_for(result, REASON_NO_IPC);
}

/* A launch takes the caller less time than a copy, but would move managed pages to the GPU. */
static CUresult queue_copy(const location_t *data, size_t first, size_t bytes, uint64_t scratch)
{
    onc_gpu_t *gpu = data->gpu;
    uint64_t start = block_start(data->block) + first;
    if (!data->dense) {
        return onc_packing_enqueue(gpu, ONC_STREAM_MEMCPY, data->block, first, bytes, scratch,
                                   TO_PACKED);
    }
    if (data->pointer.managed || !onc_module_is_loaded(gpu)) {
        return ONC_CUDA(cuMemcpyAsync, scratch, start, bytes, gpu->streams[ONC_STREAM_MEMCPY]);
    }
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_MEMCPY, NULL);
    onc_launcher_add_copy(&launcher, bytes, start, scratch);
    return onc_launcher_close(&launcher, 0);
}

/*
 * With the outbox locked. Queues the copy into the chunk, if there is one, behind the application's
 * work. The GPU itself then tells the receiver, so we need not be in an MPI call.
 */
static send_reason_t queue_work(source_t *source, outbox_t *outbox, size_t first, size_t bytes,
                                place_t *place)
{
    onc_gpu_t *gpu = source->data.gpu;
    send_reason_t reason =
        source->chunk != NULL ? export(source, &source->chunk->pointer, place) : REASON_NONE;
    if (reason != REASON_NONE) {
        return reason;
    }
    onc_event_t earlier_work = {0};
    CUresult result = onc_order_stream(&earlier_work, gpu, ONC_STREAM_MEMCPY);
    onc_event_clear(&earlier_work);
    if (result == CUDA_SUCCESS && source->chunk != NULL) {
        result = queue_copy(&source->data, first, bytes, place->source.base);
    }
    if (result == CUDA_SUCCESS) {
        place->ready_offset = outbox->ready.offset;
        place->ready_value = ++outbox->queued;
        result = ONC_CUDA(cuStreamWriteValue64, gpu->streams[ONC_STREAM_MEMCPY],
                          outbox->ready.device_address, outbox->queued, 0);
    }
    return reason_for(result, REASON_CUDA_FAILED);
}

static send_reason_t queue_whole(source_t *source, bool through_scratch, place_t *place)
{
    outbox_t *outbox = outbox_of(source->data.gpu);
    if (outbox == NULL) {
        return REASON_NO_SHARED_MEMORY;
    }
    onc_lock(&outbox->lock);
    if (through_scratch) {
        place->source = (strided_t){0};
        source->chunk = outbox_take(outbox, source->data.bytes, &place->source.base);
    }
    send_reason_t reason = REASON_NONE;
    if (!through_scratch || source->chunk != NULL) {
        reason = queue_work(source, outbox, 0, source->data.bytes, place);
    } else if (source->eager || !outbox_reserve_pieces(outbox)) {
        reason = REASON_NO_SCRATCH;
    }
    onc_unlock(&outbox->lock);
    return reason;
}

bool source_next_piece(source_t *source, const pull_t *pull, piece_t *piece)
{
    onc_gpu_t *gpu = source->data.gpu;
    outbox_t *outbox = onc_gpu_alive(gpu) ? outbox_of(gpu) : NULL;
    *piece =
        (piece_t){.notice = NOTICE_PIECE, .arrival = pull->arrival, .reason = REASON_CUDA_FAILED};
    if (outbox == NULL) {
        return true;
    }
    bool switched = onc_gpu_enter(gpu);
    onc_lock(&outbox->lock);
    source->chunk = outbox_take_piece(outbox);
    if (source->chunk != NULL) {
        piece->bytes = MIN(pull->bytes, source->chunk->pointer.size);
        piece->place.source.base = source->chunk->pointer.base;
        piece->reason = queue_work(source, outbox, pull->first, piece->bytes, &piece->place);
    }
    onc_unlock(&outbox->lock);
    onc_gpu_leave(switched);
    return source->chunk != NULL;
}

static bool application_is_busy(onc_gpu_t *gpu)
{
    uint64_t start = clock_now();
    bool busy = !onc_order_is_clear(gpu);
    atomic_store_explicit(&last_query_nanoseconds, clock_now() - start, memory_order_relaxed);
    return busy;
}

/*
 * Processes under MPS ask CUDA about their streams one at a time, for a microsecond each, unless
 * they have just synchronised the device. A burst of sends then leaves the question to the GPU.
 */
static bool asking_is_slower(const source_t *source, bool in_burst)
{
    return in_burst && !source->alone && source->data.gpu->under_mps &&
           last_query_nanoseconds > WRITE_CALL_NANOSECONDS;
}

static bool is_paused(neighbour_t *neighbour)
{
    return neighbour->eager_pause > 0 && neighbour->eager_pause-- > 0;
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

/* Several messages share the switches that a copy on each side costs, but one alone does not. */
static bool would_switch_in_vain(const source_t *source, bool in_burst)
{
    const location_t *data = &source->data;
    return !source->eager && data->dense && source->receiver->switches &&
           data->bytes < message_settings.message_switch_bytes && source->alone && !in_burst &&
           !application_is_busy(data->gpu);
}

/* A small message is copied to the host within the call, unless that is slower or would wait. */
static send_reason_t describe(source_t *source, bool in_burst, descriptor_t *descriptor)
{
    const location_t *data = &source->data;
    bool in_place = describe_in_place(source, &descriptor->place.source);
    if (!in_place && would_switch_in_vain(source, in_burst)) {
        return REASON_SMALL;
    }
    bool gains = !source->eager || ((in_place || !data->dense) && source->receiver->peer != NULL &&
                                    !is_paused(source->receiver));
    bool queues = (gains && (!in_place || asking_is_slower(source, in_burst))) ||
                  application_is_busy(data->gpu);
    if (source->eager && (!(gains || queues) || !reserve_ticket(descriptor))) {
        return REASON_SMALL;
    }
    descriptor->gpu = in_place && data->pointer.managed ? 0 : data->gpu->serial;
    send_reason_t reason =
        in_place ? export(source, &data->pointer, &descriptor->place) : REASON_NONE;
    if (reason == REASON_NONE && queues) {
        reason = queue_whole(source, !in_place, &descriptor->place);
    }
    if (reason != REASON_NONE && source->eager) {
        claim(descriptor, onc_segment_own());
    }
    return reason;
}

send_reason_t source_describe(source_t *source, descriptor_t *descriptor)
{
    bool in_burst = clock_now() - last_send_time <= BURST_NANOSECONDS;
    bool switched = onc_gpu_enter(source->data.gpu);
    send_reason_t reason = describe(source, in_burst, descriptor);
    onc_gpu_leave(switched);
    atomic_store_explicit(&last_send_time, clock_now(), memory_order_relaxed);
    return reason;
}

void source_release(source_t *source)
{
    if (source->export >= 0) {
        onc_export_release(source->export);
    }
    if (source->chunk != NULL) {
        source->chunk->users--;
    }
    source->export = -1;
    source->chunk = NULL;
}

void sources_stop(void)
{
    if (ticket_unit >= 0) {
        onc_arena_give_back(ticket_unit, NULL, 0);
    }
    ticket_unit = -1;
}
