#include "collectives/ordered/inboxes.h"

#include "collectives/ordered/together.h"
#include "runtime/cuda/idle.h"
#include "runtime/ipc/exports.h"
#include "runtime/ipc/reaper.h"
#include "runtime/observe/usage.h"
#include "runtime/shm/arena.h"
#include "runtime/util/clock.h"
#include "runtime/util/hash.h"

#include <stdlib.h>

static const uint64_t longest_test = 5 * SECOND;

typedef struct {
    segment_name_t segment;
    uint64_t inbox;
    int export, board_unit;
} record_t;

/* The test's messages lie behind the chunks. */
typedef struct {
    uint64_t sent[EXCHANGE_RANKS], received[EXCHANGE_RANKS];
} test_words_t;

static size_t test_offset(const inboxes_t *inboxes)
{
    size_t chunks = (size_t)inboxes->blank.lanes * inboxes->blank.ranks * LINK_SLOTS;
    return sizeof(inbox_t) + chunks * CHUNK_BYTES;
}

static size_t inbox_bytes(const inboxes_t *inboxes)
{
    return test_offset(inboxes) + sizeof(test_words_t);
}

static CUresult make_inbox(stream_comm_t *self)
{
    inboxes_t *inboxes = &self->inboxes;
    CUstream stream = self->gpu->streams[ONC_STREAM_SETUP];
    onc_pointer_t pointer;
    CUresult result = ONC_CUDA(cuMemAlloc, &inboxes->own, inbox_bytes(inboxes));
    if (result != CUDA_SUCCESS) {
        inboxes->own = 0;
        return result;
    }
    onc_usage.device_bytes += inbox_bytes(inboxes);
    result = ONC_CUDA(cuMemsetD8Async, inboxes->own, 0, sizeof(inbox_t), stream);
    result = result == CUDA_SUCCESS ? ONC_CUDA(cuStreamSynchronize, stream) : result;
    if (result == CUDA_SUCCESS && self->size > 1 &&
        onc_pointer_on_device((void *)inboxes->own, &pointer)) {
        result = onc_export_acquire(self->gpu, &pointer, &inboxes->export);
    }
    return result;
}

static const char *make_board(inboxes_t *inboxes)
{
    inboxes->board_unit = onc_arena_take(sizeof(board_t));
    if (inboxes->board_unit < 0 || !onc_reaper_start()) {
        return "/dev/shm is full";
    }
    memset(onc_segment_own()->segment->arena[inboxes->board_unit], 0, sizeof(board_t));
    return NULL;
}

static const char *map_inboxes(stream_comm_t *self, const record_t *records)
{
    inboxes_t *inboxes = &self->inboxes;
    onc_import_t imports[EXCHANGE_RANKS];
    int count = 0;
    for (int rank = 0; rank < self->size; rank++) {
        peer_t *peer = onc_segment_attach(&records[rank].segment);
        if (peer == NULL) {
            return "another rank's shared memory is out of reach";
        }
        inboxes->processes[rank] = peer;
        inboxes->boards[rank] = (board_t *)peer->segment->arena[records[rank].board_unit];
        inboxes->blank.peers[rank].inbox = records[rank].inbox;
        if (rank != self->rank) {
            imports[count++] =
                (onc_import_t){peer, records[rank].export, &inboxes->blank.peers[rank].inbox};
        }
    }
    CUresult result =
        onc_mappings_acquire(self->gpu, imports, count, inboxes->mappings, &inboxes->mapping_count);
    if (result == ONC_ERROR_BUSY && ONC_CUDA(cuCtxSynchronize) == CUDA_SUCCESS) {
        onc_mappings_release(inboxes->mappings, inboxes->mapping_count);
        for (int rank = 0; rank < self->size; rank++) {
            inboxes->blank.peers[rank].inbox = records[rank].inbox;
        }
        result = onc_mappings_acquire(self->gpu, imports, count, inboxes->mappings,
                                      &inboxes->mapping_count);
    }
    return result != CUDA_SUCCESS ? onc_cuda_failure(result) : NULL;
}

bool inboxes_open(stream_comm_t *self, int lanes, bool across_gpus)
{
    inboxes_t *inboxes = &self->inboxes;
    *inboxes = (inboxes_t){.export = -1,
                           .board_unit = -1,
                           .blank = {.status = self->status_on_gpu,
                                     .reduction = NO_REDUCTION,
                                     .data_mask = 0xffff,
                                     .self = (uint8_t)self->rank,
                                     .ranks = (uint8_t)self->size,
                                     .lanes = (uint8_t)lanes,
                                     .system_scope = across_gpus}};
    if (!all_succeed(self, "Setting up shared memory", make_board(inboxes)) ||
        !all_succeed_in_cuda(self, "Loading the kernels",
                             onc_exchange_load(self->gpu, &inboxes->kernels)) ||
        !all_succeed_in_cuda(self, "Making an inbox", make_inbox(self))) {
        return false;
    }
    record_t own = {
        .inbox = inboxes->own, .export = inboxes->export, .board_unit = inboxes->board_unit};
    onc_segment_name(&own.segment);
    record_t *records = gather_records(self, &own, sizeof own);
    bool mapped = records != NULL &&
                  all_succeed(self, "Mapping the other ranks' inboxes", map_inboxes(self, records));
    free(records);
    return mapped;
}

static uint64_t test_word(int from, int to, bool as_packets)
{
    return hash_more(HASH_START, (int[]){from, to, as_packets}, 3 * sizeof(int));
}

static CUresult exchange_words(stream_comm_t *self, test_words_t *words, bool as_packets)
{
    const inboxes_t *inboxes = &self->inboxes;
    CUstream stream = self->stream;
    CUdeviceptr on_gpu = inboxes->own + test_offset(inboxes);
    exchange_arguments_t launch = inboxes->blank;
    for (int peer = 0; peer < self->size; peer++) {
        launch.peers[peer].source = on_gpu + offsetof(test_words_t, sent[peer]);
        launch.peers[peer].target = on_gpu + offsetof(test_words_t, received[peer]);
        launch.peers[peer].sent_bytes = launch.peers[peer].received_bytes = sizeof(uint64_t);
    }
    CUresult result = ONC_CUDA(cuMemcpyAsync, on_gpu, (CUdeviceptr)words, sizeof *words, stream);
    result = result == CUDA_SUCCESS
                 ? onc_exchange_launch(&inboxes->kernels, stream, &launch, as_packets)
                 : result;
    if (result == CUDA_SUCCESS) {
        result = ONC_CUDA(cuMemcpyAsync, (CUdeviceptr)words, on_gpu, sizeof *words, stream);
    }
    return result == CUDA_SUCCESS ? ONC_CUDA(cuStreamSynchronize, stream) : result;
}

static bool test_kernel(stream_comm_t *self, bool as_packets)
{
    test_words_t words = {0};
    for (int peer = 0; peer < self->size; peer++) {
        words.sent[peer] = test_word(self->rank, peer, as_packets);
    }
    self->watchdog.test_deadline = clock_now() + longest_test;
    CUresult result = exchange_words(self, &words, as_packets);
    const char *problem = result != CUDA_SUCCESS ? onc_cuda_failure(result) : NULL;
    for (int peer = 0; problem == NULL && peer < self->size; peer++) {
        if (words.received[peer] != test_word(peer, self->rank, as_packets) ||
            self->status->give_up != 0) {
            problem = "other bytes arrived than were sent";
        }
    }
    return all_succeed(self, "Comparing a test pattern", problem);
}

bool inboxes_test(stream_comm_t *self)
{
    /* The time limit begins when no rank has other work in the way. */
    return all_succeed_in_cuda(self, "Earlier work", ONC_CUDA(cuCtxSynchronize)) &&
           test_kernel(self, false) && test_kernel(self, true);
}

void inboxes_close(stream_comm_t *self, bool all_have_ended)
{
    inboxes_t *inboxes = &self->inboxes;
    onc_mappings_release(inboxes->mappings, inboxes->mapping_count);
    if (inboxes->board_unit >= 0) {
        board_t *own = (board_t *)onc_segment_own()->segment->arena[inboxes->board_unit];
        onc_arena_give_back(inboxes->board_unit, &own->departures, self->size);
    }
    for (int rank = 0; rank < self->size && inboxes->boards[rank] != NULL; rank++) {
        inboxes->boards[rank]->departures++;
    }
    if (inboxes->own != 0 && all_have_ended) {
        if (inboxes->export >= 0) {
            onc_export_release(inboxes->export);
        }
        (void)(onc_gpu_alive(self->gpu) && ONC_CUDA(cuMemFree, inboxes->own));
        onc_usage.device_bytes -= inbox_bytes(inboxes);
        onc_exports_sweep_all();
    }
    *inboxes = (inboxes_t){0};
}
