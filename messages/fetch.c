#include "messages/fetch.h"

#include "messages/outbox.h"
#include "runtime/cuda/idle.h"
#include "runtime/datatype/packing.h"
#include "runtime/kernels/launcher.h"
#include "runtime/kernels/replay.h"

#include <sys/param.h>

enum {
    /* A refused mapping is slow and flushes the cache, and the next is likely to be refused too. */
    MAPPING_PAUSE = 255,
    /* Larger batches differ from time to time, and would only displace graphs that do recur. */
    MOST_IN_GRAPH = 2
};

/* With the context current. Gives the data's address in this process. */
static send_reason_t map_source(arrival_t *arrival, onc_gpu_t *gpu, uint64_t *address)
{
    neighbour_t *sender = arrival->sender;
    *address = arrival->place.source.base;
    if (sender->is_self) {
        return REASON_NONE;
    }
    /* Our greeting comes with the thread that unmaps what the sender frees. */
    if (!neighbour_greet(sender)) {
        return REASON_NO_SHARED_MEMORY;
    }
    if (sender->mapping_pause > 0) {
        sender->mapping_pause--;
        return REASON_NO_IPC;
    }
    onc_idle_rearm(gpu);
    uint64_t shift = 0;
    mapping_t *mapping = NULL;
    send_reason_t reason =
        reason_for(onc_mapping_acquire(gpu, sender->peer, arrival->place.export, &mapping, &shift),
                   REASON_NO_IPC);
    /* After any other kind has been refused, the sender uses its scratch. */
    bool plain = sender->peer->segment->exports[arrival->place.export].kind == EXPORT_PLAIN;
    sender->mapping_pause = reason == REASON_NO_IPC && plain ? MAPPING_PAUSE : 0;
    arrival->mapping = reason == REASON_NONE ? mapping : NULL;
    *address += shift;
    return reason;
}

static send_reason_t copy_from(arrival_t *arrival, onc_gpu_t *gpu, uint64_t source)
{
    const location_t *target = &arrival->target;
    if (target->dense) {
        return reason_for(
            copy_to_host(gpu, (void *)block_start(target->block), source, target->bytes),
            REASON_CUDA_FAILED);
    }
    size_t bytes = arrival->descriptor.envelope.bytes;
    void *data = malloc(bytes);
    if (data == NULL || copy_to_host(gpu, data, source, bytes) != CUDA_SUCCESS) {
        free(data);
        return REASON_CUDA_FAILED;
    }
    arrival->data = data;
    return REASON_NONE;
}

/* ob1's fragments suit a large derived type better than a second copy of the whole message. */
void fetch_to_host(arrival_t *arrival)
{
    onc_gpu_t *gpu = NULL;
    bool dense = arrival->target.dense && arrival->place.source.level_count == 0 &&
                 !comes_in_pieces(&arrival->descriptor);
    if ((!dense && arrival->descriptor.ticket == 0) || !onc_driver_started() ||
        (onc_gpu_current(&gpu) != CUDA_SUCCESS && (gpu = onc_gpu_latest()) == NULL)) {
        arrival->declined = REASON_HOST_RECEIVER;
        return;
    }
    uint64_t source = 0;
    bool switched = onc_gpu_enter(gpu);
    arrival->declined = map_source(arrival, gpu, &source);
    if (arrival->declined == REASON_NONE) {
        arrival->declined = copy_from(arrival, gpu, source);
    }
    onc_gpu_leave(switched);
}

/* Contiguous copies and derived types each have a kernel, which takes several at a time. */
typedef struct {
    launcher_t copies;
    transfers_t transfers;
    unsigned transfer_count;
    CUresult kernels; /* whether they are loaded */
    CUresult result;
    bool writes_managed;
    const pinned_t *bounce;
    size_t bounced_bytes;
} launches_t;

static void launch_transfers(launches_t *launches, uint64_t flag)
{
    if (launches->result == CUDA_SUCCESS) {
        launches->result =
            onc_launch_transfers(launches->copies.gpu, launches->copies.stream,
                                 &launches->transfers, launches->transfer_count, flag);
    }
    launches->transfer_count = 0;
}

static CUresult add_transfer(launches_t *launches, const strided_t *source,
                             const arrival_t *arrival)
{
    const location_t *target = &arrival->target;
    if (launches->kernels != CUDA_SUCCESS) {
        return launches->kernels;
    }
    if (launches->transfer_count == BATCH_TRANSFERS) {
        launch_transfers(launches, 0);
    }
    __typeof__(*launches->transfers.rows) *row =
        &launches->transfers.rows[launches->transfer_count];
    row->source = *source;
    CUresult result = onc_packing_target(launches->copies.gpu, target->block, arrival->first,
                                         arrival->bytes, source, &row->target);
    launches->transfer_count += result == CUDA_SUCCESS ? 1 : 0;
    launches->writes_managed |= target->pointer.managed;
    return result;
}

static size_t room_for_data(const arrival_t *arrival)
{
    return arrival->sender_claimed ? roundup(arrival->target.bytes, VECTOR_BYTES) : 0;
}

/* NULL if none is needed, or none is to be had. */
static pinned_t *take_bounce(const fetch_batch_t *batch)
{
    size_t bytes = 0;
    const arrival_t *arrival = NULL;
    TAILQ_FOREACH(arrival, &batch->arrivals, link)
    {
        bytes += room_for_data(arrival);
    }
    pinned_t *bounce = bytes > 0 ? onc_pinned_take(batch->gpu, bytes) : NULL;
    if (bounce != NULL && onc_pinned_pin(bounce) != CUDA_SUCCESS) {
        onc_pinned_give_back(bounce);
        return NULL;
    }
    return bounce;
}

static send_reason_t bounce_data(launches_t *launches, const arrival_t *arrival, uint64_t *address)
{
    if (launches->bounce == NULL) {
        return REASON_CUDA_FAILED;
    }
    memcpy(launches->bounce->memory + launches->bounced_bytes, arrival->data,
           arrival->target.bytes);
    *address = launches->bounce->device_address + launches->bounced_bytes;
    launches->bounced_bytes += room_for_data(arrival);
    return REASON_NONE;
}

/* A kernel would move the pages of managed memory to the GPU, where a copy leaves them be. */
static send_reason_t add_message(launches_t *launches, arrival_t *arrival)
{
    const location_t *target = &arrival->target;
    onc_gpu_t *gpu = launches->copies.gpu;
    strided_t source = arrival->place.source;
    send_reason_t reason = arrival->sender_claimed ? bounce_data(launches, arrival, &source.base)
                                                   : map_source(arrival, gpu, &source.base);
    if (reason != REASON_NONE) {
        return reason;
    }
    bool readable = arrival->sender_claimed || !arrival->sender->is_self ||
                    arrival->descriptor.gpu == gpu->serial;
    if (!target->dense || source.level_count > 0) {
        return readable ? reason_for(add_transfer(launches, &source, arrival), REASON_CUDA_FAILED)
                        : REASON_SCATTERED;
    }
    uint64_t start = block_start(target->block) + arrival->first;
    if (launches->kernels == CUDA_SUCCESS && readable && !target->pointer.managed) {
        onc_launcher_add_copy(&launches->copies, arrival->bytes, source.base, start);
        return REASON_NONE;
    }
    CUstream stream = gpu->streams[launches->copies.stream];
    return reason_for(ONC_CUDA(cuMemcpyAsync, start, source.base, arrival->bytes, stream),
                      REASON_CUDA_FAILED);
}

/* The last kernel sets a flag, which the host sees sooner than an event. */
static CUresult close_launches(launches_t *launches, onc_event_t *copied)
{
    onc_gpu_t *gpu = launches->copies.gpu;
    onc_stream_t stream = launches->copies.stream;
    bool has_transfers = launches->transfer_count > 0;
    bool signals = (has_transfers || launches->copies.tasks > 0) && !launches->writes_managed;
    const outbox_t *outbox = signals ? outbox_of(gpu) : NULL;
    uint64_t flag = outbox != NULL ? outbox->copied.device_address : 0;
    if (flag != 0) {
        onc_event_watch_flag(copied, gpu, stream,
                             word_at(onc_segment_own(), outbox->copied.offset));
    }
    launches->copies.graph_after = launches->copies.tasks <= MOST_IN_GRAPH ? GRAPH_AFTER : 0;
    CUresult result = onc_launcher_close(&launches->copies, has_transfers ? 0 : flag);
    if (has_transfers) {
        launch_transfers(launches, flag);
    }
    result = result == CUDA_SUCCESS ? launches->result : result;
    return result == CUDA_SUCCESS && flag == 0 ? onc_event_record(copied, gpu, gpu->streams[stream])
                                               : result;
}

static void decline_all(fetch_batch_t *batch)
{
    arrival_t *arrival = NULL;
    TAILQ_FOREACH(arrival, &batch->arrivals, link)
    {
        arrival->declined = REASON_CUDA_FAILED;
    }
}

void fetch_to_device(fetch_batch_t *batch)
{
    onc_gpu_t *gpu = batch->gpu;
    bool switched = onc_gpu_enter(gpu);
    CUfunction unused = NULL;
    batch->bounce = take_bounce(batch);
    launches_t launches = {.kernels = onc_module_batch_kernel(gpu, NULL, &unused),
                           .bounce = batch->bounce};
    if (launches.kernels == CUDA_SUCCESS && gpu->parts[ONC_PART_REPLAYS] == NULL) {
        onc_replays_reserve(gpu);
    }
    onc_launcher_open(&launches.copies, gpu, ONC_STREAM_RECEIVES, NULL);
    arrival_t *arrival = NULL;
    TAILQ_FOREACH(arrival, &batch->arrivals, link)
    {
        arrival->declined = add_message(&launches, arrival);
    }
    if (close_launches(&launches, &batch->event) != CUDA_SUCCESS) {
        onc_event_clear(&batch->event);
        ONC_CUDA(cuStreamSynchronize, gpu->streams[ONC_STREAM_RECEIVES]);
        decline_all(batch);
    }
    onc_gpu_leave(switched);
}

/* Data that is still there afterwards is for ob1 to unpack. */
void fetch_end(fetch_batch_t *batch, CUresult result)
{
    if (result != CUDA_SUCCESS) {
        decline_all(batch);
    }
    arrival_t *arrival = NULL;
    TAILQ_FOREACH(arrival, &batch->arrivals, link)
    {
        if (arrival->sender_claimed && arrival->declined == REASON_NONE) {
            free(atomic_exchange(&arrival->data, NULL));
        }
    }
    if (batch->bounce != NULL) {
        onc_pinned_give_back(batch->bounce);
        batch->bounce = NULL;
    }
}
