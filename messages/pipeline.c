#include "messages/pipeline.h"

#include "runtime/transfer/host_copy.h"
#include "runtime/util/limits.h"

#include <sys/param.h>

enum {
    PIECES = 4,
    PIECE_BYTES = 512 << 10,
    RING_BYTES = PIECES * PIECE_BYTES
};

/* It holds bytes [first, first + bytes) of the message. */
typedef struct {
    size_t first, bytes;
    bool is_moving;
    onc_transfer_t transfer;
} ring_piece_t;

typedef struct pipeline_ring {
    pinned_t *pinned;
    unsigned filling; /* the piece that a receive's fragments go to */
    ring_piece_t pieces[PIECES];
} pipeline_ring_t;

static atomic_size_t rings;

size_t pipeline_share(void)
{
    return onc_limits.pinned_bytes / 8;
}

static pipeline_ring_t *open_ring(onc_gpu_t *gpu)
{
    size_t most = MAX(1, pipeline_share() / 2 / RING_BYTES);
    pipeline_ring_t *ring = ++rings <= most ? calloc(1, sizeof *ring) : NULL;
    if (ring != NULL && (ring->pinned = onc_pinned_take(gpu, RING_BYTES)) != NULL) {
        return ring;
    }
    free(ring);
    rings--;
    return NULL;
}

/* A receiver that has had a message's envelope would wait for its data for ever. */
static void note_result(message_t *message, CUresult result)
{
    if (result != CUDA_SUCCESS && message_is_send(message)) {
        onc_transfer_abort(result);
    }
    if (result != CUDA_SUCCESS) {
        message->packed.failure = result;
    }
}

static onc_transfer_t transfer_for(const message_t *message, size_t first, size_t bytes,
                                   onc_end_t host)
{
    onc_end_t own = end_of_buffer(message->block);
    own.data.first = first;
    return host_transfer(message->gpu, own, host, bytes,
                         message_is_send(message) ? TO_PACKED : FROM_PACKED);
}

static size_t offset_of(const pipeline_ring_t *ring, const ring_piece_t *piece)
{
    return (size_t)(piece - ring->pieces) * PIECE_BYTES;
}

static void start_piece(message_t *message, ring_piece_t *piece)
{
    pipeline_ring_t *ring = message->packed.ring;
    piece->transfer = transfer_for(message, piece->first, piece->bytes,
                                   end_in_pinned(ring->pinned, offset_of(ring, piece)));
    piece->is_moving = true;
    onc_transfer_submit(&piece->transfer);
    onc_transfers_poll();
}

/* The PML cannot be told to come back later, so a fragment waits here. */
static void await_piece(message_t *message, ring_piece_t *piece)
{
    if (piece->is_moving) {
        piece->is_moving = false;
        note_result(message, onc_transfer_await(&piece->transfer));
    }
}

/* The piece for that place in a send, whose download has then at least begun. */
static ring_piece_t *download(message_t *message, size_t place)
{
    ring_piece_t *piece = &message->packed.ring->pieces[place / PIECE_BYTES % PIECES];
    size_t first = place - place % PIECE_BYTES;
    if (piece->bytes == 0 || piece->first != first) {
        await_piece(message, piece);
        piece->first = first;
        piece->bytes = MIN(PIECE_BYTES, block_bytes(message->block) - first);
        start_piece(message, piece);
    }
    return piece;
}

/* This and the next return how many of the bytes they have taken. */
static size_t read_ahead(message_t *message, size_t first, size_t bytes, char *fragment)
{
    pipeline_ring_t *ring = message->packed.ring;
    ring_piece_t *piece = download(message, first);
    size_t end = MIN(block_bytes(message->block), piece->first + RING_BYTES);
    for (size_t ahead = piece->first + PIECE_BYTES; ahead < end; ahead += PIECE_BYTES) {
        download(message, ahead);
    }
    await_piece(message, piece);
    size_t skipped = first - piece->first;
    bytes = MIN(bytes, piece->bytes - skipped);
    memcpy(fragment, ring->pinned->memory + offset_of(ring, piece) + skipped, bytes);
    return bytes;
}

/* Fragments that come over several links need not follow each other. */
static size_t write_behind(message_t *message, size_t first, size_t bytes, const char *fragment)
{
    pipeline_ring_t *ring = message->packed.ring;
    ring_piece_t *piece = &ring->pieces[ring->filling];
    if (piece->bytes == PIECE_BYTES || (piece->bytes > 0 && piece->first + piece->bytes != first)) {
        start_piece(message, piece);
        ring->filling = (ring->filling + 1) % PIECES;
        piece = &ring->pieces[ring->filling];
        await_piece(message, piece);
        piece->bytes = 0;
    }
    piece->first = first - piece->bytes;
    bytes = MIN(bytes, PIECE_BYTES - piece->bytes);
    memcpy(ring->pinned->memory + offset_of(ring, piece) + piece->bytes, fragment, bytes);
    piece->bytes += bytes;
    return bytes;
}

/* The first fragment takes no ring, since a send may then wait any length of time for its match. */
void pipeline_move(message_t *message, size_t first, size_t bytes, char *fragment)
{
    packed_t *packed = &message->packed;
    if (packed->ring == NULL && first > 0) {
        packed->ring = open_ring(message->gpu);
    }
    if (packed->ring == NULL && packed->failure == CUDA_SUCCESS) {
        onc_transfer_t transfer =
            transfer_for(message, first, bytes, end_at((uintptr_t)fragment, ONC_PAGEABLE));
        note_result(message, onc_transfer_run(&transfer));
        return;
    }
    for (size_t done = 0; done < bytes && packed->failure == CUDA_SUCCESS;) {
        done += message_is_send(message)
                    ? read_ahead(message, first + done, bytes - done, fragment + done)
                    : write_behind(message, first + done, bytes - done, fragment + done);
    }
}

CUresult pipeline_end(message_t *message)
{
    pipeline_ring_t *ring = message->packed.ring;
    if (ring == NULL) {
        return message->packed.failure;
    }
    if (!message_is_send(message) && message->packed.failure == CUDA_SUCCESS) {
        start_piece(message, &ring->pieces[ring->filling]);
    }
    for (ring_piece_t *piece = ring->pieces; piece < ring->pieces + PIECES; piece++) {
        await_piece(message, piece);
    }
    onc_pinned_give_back(ring->pinned);
    free(ring);
    rings--;
    return message->packed.failure;
}
