#include "runtime/ipc/peer_access.h"

#include "runtime/cuda/idle.h"
#include "runtime/cuda/streams.h"
#include "runtime/ipc/imports.h"
#include "runtime/kernels/launcher.h"
#include "runtime/memory/pinned.h"
#include "runtime/util/hash.h"

#include <stdlib.h>

enum {
    PATTERN_WORDS = 32,
    MAX_TESTERS = 63 /* that can test one probe at the same time */
};

typedef struct {
    uint64_t words[PATTERN_WORDS];
} test_pattern_t;

typedef struct {
    test_pattern_t offered, written[MAX_TESTERS];
} probe_t;

/* The testing rank's side of a test, in pinned memory. */
typedef struct {
    test_pattern_t sent, offered, written;
} test_buffers_t;

typedef struct {
    CUdeviceptr address;
    export_t *export;
} own_probe_t;

typedef struct cached_result {
    struct cached_result *next;
    CUuuid own, theirs;
    CUresult result;
} cached_result_t;

/* The list only grows, and holds for as long as the process runs. */
static cached_result_t *_Atomic cached_results;

static test_pattern_t pattern_of(uint64_t process, uint64_t turn)
{
    test_pattern_t pattern;
    for (uint64_t i = 0; i < PATTERN_WORDS; i++) {
        pattern.words[i] = hash_more(HASH_START, (uint64_t[]){process, turn, i}, 3 * sizeof i);
    }
    return pattern;
}

/* Probes do not count their importers, so that field marks an entry as taken. */
static export_t *take_vacant_probe(segment_t *own)
{
    for (export_t *probe = own->probes; probe < own->probes + FLAG_AREAS; probe++) {
        if (atomic_exchange(&probe->importers, 1) == 0) {
            return probe;
        }
    }
    return NULL;
}

static CUresult create_probe(onc_gpu_t *gpu, void *part)
{
    own_probe_t *offer = part;
    const peer_t *own = onc_segment_own();
    const test_pattern_t offered = pattern_of(own->process, 0);
    export_t *export = offer->export = take_vacant_probe(own->segment);
    ONC_TRY(export != NULL ? ONC_CUDA(cuMemAlloc, &offer->address, sizeof(probe_t))
                           : CUDA_ERROR_OUT_OF_MEMORY);
    ONC_TRY(onc_gpu_fill(gpu, offer->address, &offered, sizeof offered));
    ONC_TRY(ONC_CUDA(cuIpcGetMemHandle, &export->handle, offer->address));
    export->gpu = gpu->uuid;
    export->size = sizeof(probe_t);
    export->buffer_id = gpu->serial;
    return CUDA_SUCCESS;
}

static void destroy_probe(void *part, bool context_alive)
{
    own_probe_t *offer = part;
    if (offer->export != NULL) {
        offer->export->buffer_id = 0;
        offer->export->importers = 0;
    }
    (void)(context_alive && offer->address != 0 && ONC_CUDA(cuMemFree, offer->address));
}

CUresult onc_peer_access_offer(onc_gpu_t *gpu)
{
    static const onc_part_class_t class = {sizeof(own_probe_t), create_probe, destroy_probe};
    void *unused = NULL;
    return onc_segment_own() != NULL ? onc_gpu_part(gpu, ONC_PART_PROBE, &class, &unused)
                                     : CUDA_ERROR_OUT_OF_MEMORY;
}

static bool is_same(const CUuuid *one, const CUuuid *other)
{
    return memcmp(one, other, sizeof *one) == 0;
}

static const export_t *find_probe(const peer_t *peer, const CUuuid *gpu)
{
    const export_t *probes = peer->segment->probes;
    for (const export_t *probe = probes; probe < probes + FLAG_AREAS; probe++) {
        if (probe->buffer_id != 0 && is_same(&probe->gpu, gpu)) {
            return probe;
        }
    }
    return NULL;
}

static CUresult copy_by_kernel(onc_gpu_t *gpu, uint64_t from, uint64_t to)
{
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_SETUP, NULL);
    onc_launcher_add_copy(&launcher, sizeof(test_pattern_t), from, to);
    ONC_TRY(onc_launcher_close(&launcher, 0));
    return ONC_CUDA(cuStreamSynchronize, gpu->streams[ONC_STREAM_SETUP]);
}

/* Reads the owner's pattern to test reading. Writes ours and reads it back to test writing. */
static CUresult exchange_patterns(peer_t *peer, uint64_t probe, const pinned_t *pinned)
{
    onc_gpu_t *gpu = pinned->gpu;
    test_buffers_t *buffers = (test_buffers_t *)pinned->memory;
    uint64_t own = pinned->device_address;
    uint64_t turn = ++peer->segment->probe_visits;
    uint64_t written =
        probe + offsetof(probe_t, written) + turn % MAX_TESTERS * sizeof(test_pattern_t);
    const test_buffers_t wanted = {pattern_of(peer->process, turn), pattern_of(peer->process, 0),
                                   pattern_of(peer->process, turn)};
    *buffers = (test_buffers_t){.sent = wanted.sent};

    ONC_TRY(copy_by_kernel(gpu, own + offsetof(test_buffers_t, sent), written));
    ONC_TRY(copy_by_kernel(gpu, probe + offsetof(probe_t, offered),
                           own + offsetof(test_buffers_t, offered)));
    ONC_TRY(copy_by_kernel(gpu, written, own + offsetof(test_buffers_t, written)));
    return memcmp(buffers, &wanted, sizeof wanted) == 0 ? CUDA_SUCCESS : ONC_ERROR_GARBLED;
}

static void unmap_probe(void *address, bool context_alive)
{
    (void)(context_alive && ONC_CUDA(cuIpcCloseMemHandle, (CUdeviceptr)address));
}

static CUresult run_test(onc_gpu_t *gpu, peer_t *peer, const export_t *probe)
{
    pinned_t *pinned = onc_pinned_take(gpu, sizeof(test_buffers_t));
    if (pinned == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    imported_t imported;
    ONC_IN_CONTEXT(gpu);
    CUresult result = onc_pinned_pin(pinned) == CUDA_SUCCESS
                          ? import_open(gpu, peer, probe, &imported)
                          : CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS) {
        result = exchange_patterns(peer, imported.address, pinned);
        /* While anything is mapped, CUDA uses peer access for the application's copies too. */
        onc_release_when_idle(gpu, unmap_probe, (void *)imported.address,
                              result == CUDA_SUCCESS ? sizeof(probe_t) : ONC_RELEASE_SOON);
    }
    onc_pinned_give_back(pinned);
    return result;
}

static void remember(const onc_gpu_t *gpu, const CUuuid *theirs, CUresult result)
{
    cached_result_t *cached = malloc(sizeof *cached);
    if (cached != NULL) {
        *cached = (cached_result_t){cached_results, gpu->uuid, *theirs, result};
        while (!atomic_compare_exchange_weak(&cached_results, &cached->next, cached)) {
        }
    }
}

CUresult onc_peer_access_check(onc_gpu_t *gpu, peer_t *peer, const CUuuid *theirs)
{
    for (const cached_result_t *cached = cached_results; cached != NULL; cached = cached->next) {
        if (is_same(&cached->own, &gpu->uuid) && is_same(&cached->theirs, theirs)) {
            return cached->result;
        }
    }
    ONC_TRY(onc_module_load(gpu));
    /* The test waits for its kernels, which a kernel of the application's could keep out. */
    ONC_KEEP_IDLE(gpu, ONC_FOR_SET_UP);
    if (!is_idle) {
        return ONC_ERROR_BUSY;
    }
    const export_t *probe = find_probe(peer, theirs);
    CUresult result = probe != NULL ? run_test(gpu, peer, probe) : CUDA_ERROR_OUT_OF_MEMORY;
    if (result != CUDA_ERROR_OUT_OF_MEMORY) {
        remember(gpu, theirs, result);
    }
    return result;
}
