#include "messages/outbox.h"

#include "messages/notices.h"
#include "messages/settings.h"
#include "runtime/observe/usage.h"
#include "runtime/shm/arena.h"

#include <sys/param.h>

enum {
    SMALLEST_CHUNK = 4 << 20,
    ALIGNMENT = 256,
    PIECES_IN_SCRATCH = 8
};

/* What has failed is tried again by the next call. */
static bool ensure_flag(onc_gpu_t *gpu, outbox_flag_t *flag)
{
    if (flag->device_address != 0) {
        return true;
    }
    flag->unit = flag->unit >= 0 ? flag->unit : onc_arena_take(1);
    if (flag->unit < 0 ||
        onc_arena_flag(gpu, flag->unit, &flag->offset, &flag->device_address) != CUDA_SUCCESS) {
        return false;
    }
    *word_at(onc_segment_own(), flag->offset) = 0;
    return true;
}

static CUresult create_outbox(onc_gpu_t *gpu, void *part)
{
    (void)gpu;
    outbox_t *outbox = part;
    outbox->lock = (onc_mutex_t)ONC_MUTEX(ONC_LOCK_OUTBOX);
    outbox->ready.unit = outbox->copied.unit = -1;
    return CUDA_SUCCESS;
}

static bool allocate_chunk(chunk_t *chunk, size_t bytes)
{
    CUdeviceptr address = 0;
    if (bytes == 0 || ONC_CUDA(cuMemAlloc, &address, bytes) != CUDA_SUCCESS) {
        return false;
    }
    onc_pointer_on_device((void *)address, &chunk->pointer);
    onc_usage.device_bytes += chunk->pointer.size;
    return true;
}

static void free_chunks(const chunk_t *chunks, int count, bool context_alive)
{
    for (const chunk_t *chunk = chunks; chunk < chunks + count; chunk++) {
        if (context_alive && chunk->pointer.size > 0) {
            ONC_CUDA(cuMemFree, chunk->pointer.base);
        }
        onc_usage.device_bytes -= chunk->pointer.size;
    }
}

static void destroy_outbox(void *part, bool context_alive)
{
    outbox_t *outbox = part;
    free_chunks(outbox->chunks, outbox->chunk_count, context_alive);
    free_chunks(outbox->pieces, PIECE_CHUNKS, context_alive);
    const int units[] = {outbox->ready.unit, outbox->copied.unit};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (units[i] >= 0) {
            onc_arena_give_back(units[i], NULL, 0);
        }
    }
}

/* The flags are a part of the GPU too, so they cannot be made while this part is. */
outbox_t *outbox_of(onc_gpu_t *gpu)
{
    static const onc_part_class_t class = {sizeof(outbox_t), create_outbox, destroy_outbox};
    outbox_t *outbox = NULL;
    if (onc_gpu_part(gpu, ONC_PART_OUTBOX, &class, (void **)&outbox) != CUDA_SUCCESS) {
        return NULL;
    }
    onc_lock(&outbox->lock);
    bool usable = ensure_flag(gpu, &outbox->ready) && ensure_flag(gpu, &outbox->copied);
    onc_unlock(&outbox->lock);
    return usable ? outbox : NULL;
}

static size_t piece_bytes(void)
{
    return message_settings.message_scratch / PIECES_IN_SCRATCH / ALIGNMENT * ALIGNMENT;
}

/* Each is at least as large as all before it, so that few are needed. */
static chunk_t *add_chunk(outbox_t *outbox, size_t bytes)
{
    size_t room =
        message_settings.message_scratch - PIECE_CHUNKS * piece_bytes() - outbox->chunk_bytes;
    size_t size = MIN(room, MAX(roundup(bytes, SMALLEST_CHUNK), outbox->chunk_bytes));
    if (outbox->chunk_count == MOST_CHUNKS || bytes > size ||
        !allocate_chunk(&outbox->chunks[outbox->chunk_count], size)) {
        return NULL;
    }
    outbox->chunk_bytes += size;
    return &outbox->chunks[outbox->chunk_count++];
}

chunk_t *outbox_take(outbox_t *outbox, size_t bytes, uint64_t *address)
{
    chunk_t *chunk = NULL;
    for (int i = 0; chunk == NULL && i < outbox->chunk_count; i++) {
        chunk_t *tried = &outbox->chunks[i];
        tried->used = tried->users > 0 ? tried->used : 0;
        chunk = tried->used + bytes <= tried->pointer.size ? tried : NULL;
    }
    chunk = chunk != NULL ? chunk : add_chunk(outbox, bytes);
    if (chunk != NULL) {
        *address = chunk->pointer.base + chunk->used;
        chunk->used += roundup(bytes, ALIGNMENT);
        chunk->users++;
    }
    return chunk;
}

bool outbox_reserve_pieces(outbox_t *outbox)
{
    for (int i = 0; i < PIECE_CHUNKS; i++) {
        if (outbox->pieces[i].pointer.size == 0) {
            allocate_chunk(&outbox->pieces[i], piece_bytes());
        }
    }
    return outbox->pieces[0].pointer.size > 0;
}

chunk_t *outbox_take_piece(outbox_t *outbox)
{
    for (chunk_t *chunk = outbox->pieces; chunk < outbox->pieces + PIECE_CHUNKS; chunk++) {
        if (chunk->pointer.size > 0 && chunk->users == 0) {
            chunk->users++;
            return chunk;
        }
    }
    return NULL;
}
