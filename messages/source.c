#include "messages/source.h"

#include "messages/direct.h"
#include "runtime/ipc/exports.h"
#include "runtime/memory/host_scratch.h"

#include <sys/param.h>

enum {
    /* Anything smaller fits the first chunk of scratch. */
    ALWAYS_MAPPED_BYTES = 4 << 20
};

/* The sends from one allocation hold its export once, and only the first of a burst looks it up. */
typedef struct {
    uint64_t burst, buffer_id;
    uintptr_t base;
    size_t size;
    int index;
} latest_export_t;

static int sharers[EXPORTS];
static latest_export_t latest;

static bool is_worth_mapping(message_t *message)
{
    location_t *location = &message->location;
    if (location->pointer.exportable) {
        size_t bytes = block_bytes(message->block);
        return message->snapshot.chunk != NULL ||
               ((bytes >= ALWAYS_MAPPED_BYTES || onc_export_recurs(&location->pointer, bytes)) &&
                !onc_exports_obstruct(&location->pointer));
    }
    ONC_IN_CONTEXT(message->gpu);
    return onc_export_by_handle(message->gpu, &location->pointer, location->bounds, false);
}

bool source_is_mappable(message_t *message)
{
    const location_t *location = &message->location;
    message->end.data = (strided_t){.base = location->bounds.low};
    return (message->neighbour->is_self ? location->dense || !location->pointer.managed
                                        : is_worth_mapping(message)) &&
           (location->dense || onc_packing_strided(message->block, &message->end.data));
}

static bool share_latest_export(message_t *message, const onc_pointer_t *pointer)
{
    GUARDED;
    bool is_same = latest.burst == burst.number && latest.buffer_id == pointer->buffer_id &&
                   latest.base == pointer->base && latest.size == pointer->size &&
                   sharers[latest.index] > 0;
    if (is_same) {
        sharers[message->direct.export = latest.index]++;
    }
    return is_same;
}

static CUresult acquire_export(message_t *message, const onc_pointer_t *pointer)
{
    int index = -1;
    ONC_TRY(onc_export_acquire(message->gpu, pointer, &index));
    GUARDED;
    if (sharers[message->direct.export = index]++ > 0) {
        onc_export_release(index);
    }
    latest =
        (latest_export_t){burst.number, pointer->buffer_id, pointer->base, pointer->size, index};
    return CUDA_SUCCESS;
}

static send_reason_t export(message_t *message, const onc_pointer_t *pointer)
{
    if (message->neighbour->is_self) {
        return REASON_NONE;
    }
    CUresult result =
        share_latest_export(message, pointer) ? CUDA_SUCCESS : acquire_export(message, pointer);
    message->direct.has_export = result == CUDA_SUCCESS;
    return reason_for(result, result == ONC_ERROR_NO_SHARED_MEMORY ? REASON_NO_SHARED_MEMORY
                                                                   : REASON_NO_IPC);
}

send_reason_t source_use_buffer(message_t *message)
{
    return export(message, &message->location.pointer);
}

send_reason_t source_use_scratch(message_t *message, bool is_eager)
{
    CUresult result = location_describe(&message->location, message->block, &message->end);
    if (result != CUDA_SUCCESS) {
        return reason_for(result, REASON_CUDA_FAILED);
    }
    message->direct.scratch_bytes = block_bytes(message->block);
    if (onc_scratch_take(message->gpu, SCRATCH_MESSAGES, message->direct.scratch_bytes,
                         &message->direct.chunk, &message->direct.scratch) == CUDA_SUCCESS) {
        return export(message, &message->direct.chunk->pointer);
    }
    /* Those buffers are made now, while the message can still go another way. */
    uint64_t unused = 0;
    message->direct.in_fragments =
        !is_eager && onc_scratch_share(FRAGMENTS_IN_SCRATCH) > 0 &&
        onc_scratch_get(message->gpu, SCRATCH_FRAGMENTS, &unused) == CUDA_SUCCESS;
    return message->direct.in_fragments ? REASON_NONE : REASON_NO_SCRATCH;
}

bool source_use_host_scratch(message_t *message)
{
    location_describe(&message->location, message->block, &message->end); /* fails only with gaps */
    message->direct.scratch_bytes = block_bytes(message->block);
    message->direct.host_scratch =
        onc_host_scratch_take(message->gpu, message->direct.scratch_bytes, &message->direct.chunk,
                              &message->direct.scratch);
    return message->direct.host_scratch != NULL;
}

static bool reuse_scratch(message_t *message, scratch_t kind, size_t bytes)
{
    message->direct.scratch_bytes = bytes;
    return onc_scratch_reuse(message->gpu, kind, bytes, &message->direct.chunk,
                             &message->direct.scratch) == CUDA_SUCCESS;
}

/* The rest goes whole if other messages have left room for it by now. */
bool source_use_fragment(message_t *message, send_reason_t *reason)
{
    size_t rest = block_bytes(message->block) - message->direct.first;
    size_t fragment = onc_scratch_share(FRAGMENTS_IN_SCRATCH);
    *reason = REASON_CUDA_FAILED;
    if (!onc_gpu_alive(message->gpu)) {
        return true;
    }
    if (!reuse_scratch(message, SCRATCH_MESSAGES, rest) &&
        !reuse_scratch(message, SCRATCH_FRAGMENTS, fragment)) {
        return false;
    }
    *reason = export(message, &message->direct.chunk->pointer);
    return true;
}

static size_t describe_copy(message_t *message)
{
    size_t bytes =
        MIN(block_bytes(message->block) - message->direct.first, message->direct.scratch_bytes);
    message->transfer = (onc_transfer_t){.gpu = message->gpu,
                                         .from = message->end,
                                         .to = end_at(message->direct.scratch, ONC_DEVICE),
                                         .bytes = bytes,
                                         .unattended = true};
    message->transfer.from.data.first = message->direct.first;
    if (message->direct.host_scratch != NULL) {
        message->transfer.to = end_in_pinned(message->direct.host_scratch, message->direct.scratch);
        message->transfer.counts_in = &message->direct.descriptor->bytes_on_host;
    }
    return bytes;
}

void source_describe(message_t *message, message_descriptor_t *descriptor)
{
    bool in_scratch = message->direct.chunk != NULL;
    bool in_place = !in_scratch && !message->direct.in_fragments;
    size_t copied = in_scratch ? describe_copy(message) : 0;
    descriptor->address = in_scratch ? message->direct.scratch : message->end.data.base;
    descriptor->export = message->direct.export;
    descriptor->is_on_host = message->direct.host_scratch != NULL;
    if (descriptor->is_on_host) {
        descriptor->bytes_on_host = 0;
    }
    descriptor->has_gaps = in_place && !message->location.dense;
    if (descriptor->has_gaps) {
        descriptor->layout = message->end.data;
    }
    if (message->direct.in_fragments) {
        descriptor->fragment_bytes = copied;
    }
    if (message->neighbour->is_self) {
        descriptor->gpu = in_place && message->location.pointer.managed ? 0 : message->gpu->serial;
    }
}

void source_release(message_t *message)
{
    GUARDED;
    if (message->direct.has_export && --sharers[message->direct.export] == 0) {
        onc_export_release(message->direct.export);
    }
    if (message->direct.chunk != NULL) {
        onc_scratch_give_back(message->direct.chunk);
    }
    message->direct.has_export = false;
    message->direct.chunk = NULL;
}
