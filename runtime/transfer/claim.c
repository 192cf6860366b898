#include "runtime/transfer/claim.h"

#include "runtime/cuda/event.h"
#include "runtime/cuda/streams.h"
#include "runtime/memory/pinned.h"
#include "runtime/observe/usage.h"
#include "runtime/transfer/stalls.h"
#include "runtime/transfer/takeover.h"
#include "runtime/util/clock.h"

#include <string.h>
#include <sys/mman.h>

/* Without MPS, the turns of a few other processes fit in this. */
static const uint64_t start_timeout = 2 * MILLISECOND;

static const size_t start_flag_bytes = CLAIM_SLOTS * sizeof(uint64_t);

typedef struct {
    atomic_bool taken[CLAIM_SLOTS];
    uint32_t runs[CLAIM_SLOTS]; /* what the word in device memory holds, when its slot is free */

    _Atomic uint64_t *start_flags; /* one for each slot, in pages of their own */
    CUdeviceptr start_flags_on_gpu;
    atomic_int
        last_watched[ONC_STREAM_COUNT]; /* 1 more than the slot of the latest such work, or 0 */

    /* When kernels were first withdrawn that have not left their streams yet, or 0. */
    _Atomic uint64_t stalled_since;
    onc_mutex_t lock; /* for the rest */
    unsigned stalled_streams;
    bool retired[CLAIM_SLOTS]; /* taken until those streams have drained */
} claims_t;

static CUresult create_claims(onc_gpu_t *gpu, void *part)
{
    claims_t *claims = part;
    (void)gpu;
    claims->lock = (onc_mutex_t)ONC_MUTEX(ONC_LOCK_CLAIMS);
    /* Without the flags, claims still work. */
    void *flags =
        mmap(NULL, start_flag_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (flags != MAP_FAILED) {
        claims->start_flags = flags;
        onc_host_map(flags, start_flag_bytes, &claims->start_flags_on_gpu);
    }
    return CUDA_SUCCESS;
}

static void destroy_claims(void *part, bool context_alive)
{
    claims_t *claims = part;
    if (context_alive && claims->start_flags_on_gpu != 0) {
        ONC_CUDA(cuMemHostUnregister, (void *)claims->start_flags);
    }
    if (claims->start_flags != NULL) {
        munmap((void *)claims->start_flags, start_flag_bytes);
    }
}

static claims_t *claims_of(const onc_gpu_t *gpu)
{
    return gpu->parts[ONC_PART_CLAIMS];
}

static uint64_t word_of(const onc_gpu_t *gpu, int slot)
{
    return kernel_module_of(gpu)->claims + (uint64_t)slot * sizeof(claim_word_t);
}

bool onc_kernels_may_stall(const onc_gpu_t *gpu)
{
    const claims_t *claims = claims_of(gpu);
    return stalls_are_possible(gpu) || (claims != NULL && claims->stalled_since != 0);
}

static bool streams_have_drained(onc_gpu_t *gpu, const claims_t *claims)
{
    for (unsigned streams = claims->stalled_streams; streams != 0; streams &= streams - 1) {
        if (onc_stream_state(gpu, (onc_stream_t)__builtin_ctz(streams)) == CUDA_ERROR_NOT_READY) {
            return false;
        }
    }
    return true;
}

/* 0 once the withdrawn kernels have gone. Their words are then used again. */
static uint64_t stalled_since(onc_gpu_t *gpu, claims_t *claims)
{
    if (claims->stalled_since == 0) {
        return 0;
    }
    ONC_IN_CONTEXT(gpu);
    ONC_LOCKED(&claims->lock);
    if (!streams_have_drained(gpu, claims)) {
        return claims->stalled_since;
    }
    for (int slot = 0; slot < CLAIM_SLOTS; slot++) {
        const claim_word_t blank = {0};
        if (claims->retired[slot] &&
            takeover_write(gpu, word_of(gpu, slot), &blank, sizeof blank) == CUDA_SUCCESS) {
            claims->retired[slot] = false;
            claims->runs[slot] = 0;
            claims->taken[slot] = false;
        }
    }
    claims->stalled_streams = 0;
    claims->stalled_since = 0;
    return 0;
}

static bool has_started(const onc_claim_t *claim)
{
    return claim->cover.start_flag == 0 || claim->cover.launches == 0 ||
           claims_of(claim->gpu)->start_flags[claim->slot] != 0;
}

static bool is_pending(const claims_t *claims, int last_watched)
{
    return last_watched != 0 && claims->start_flags[last_watched - 1] == 0;
}

/* False if the latest work in the stream has yet to start. */
static bool watch_start(onc_claim_t *claim, claims_t *claims)
{
    atomic_int *watched = &claims->last_watched[claim->stream];
    int last = *watched;
    if (is_pending(claims, last)) {
        return false;
    }
    atomic_store_explicit(&claims->start_flags[claim->slot], 0, memory_order_relaxed);
    claim->cover.start_flag = claims->start_flags_on_gpu + (uint64_t)claim->slot * sizeof(uint64_t);
    return atomic_compare_exchange_strong(watched, &last, claim->slot + 1);
}

static void stop_watching(const onc_claim_t *claim, claims_t *claims)
{
    if (claim->cover.start_flag != 0) {
        atomic_compare_exchange_strong(&claims->last_watched[claim->stream],
                                       &(int){claim->slot + 1}, 0);
    }
}

static void retire(const onc_claim_t *claim)
{
    claims_t *claims = claims_of(claim->gpu);
    ONC_LOCKED(&claims->lock);
    claims->retired[claim->slot] = true;
    claims->stalled_streams |= 1U << claim->stream;
    atomic_compare_exchange_strong(&claims->stalled_since, &(uint64_t){0}, clock_now());
    stop_watching(claim, claims);
}

/* The lowest that is free, so that a launch that recurs has the same arguments. */
static int take_slot(claims_t *claims)
{
    int slot = 0;
    while (slot < CLAIM_SLOTS &&
           (atomic_load_explicit(&claims->taken[slot], memory_order_relaxed) ||
            atomic_exchange(&claims->taken[slot], true))) {
        slot++;
    }
    return slot;
}

static claim_way_t begin(onc_claim_t *claim, claims_t *claims)
{
    if (stalled_since(claim->gpu, claims) != 0 ||
        (claim->slot = take_slot(claims)) == CLAIM_SLOTS) {
        return CLAIM_PUT_OFF;
    }
    if (claims->start_flags_on_gpu != 0 && stalls_are_possible(claim->gpu) &&
        !watch_start(claim, claims)) {
        claims->taken[claim->slot] = false;
        return CLAIM_PUT_OFF;
    }
    claim->cover.claim = word_of(claim->gpu, claim->slot);
    return CLAIM_LAUNCHED;
}

static bool withdraw_if_late(onc_claim_t *claim);

static void await_start(launch_cover_t *cover)
{
    onc_claim_t *claim = (onc_claim_t *)((char *)cover - offsetof(onc_claim_t, cover));
    while (!has_started(claim) && claim->deadline != UINT64_MAX) {
        if (withdraw_if_late(claim)) {
            claim->way = CLAIM_WITHDRAWN;
            return;
        }
    }
    claim->deadline = 0;
    if (cover->start_flag != 0) {
        claims_of(claim->gpu)->start_flags[claim->slot] = 0;
    }
}

void onc_claim_cover(onc_claim_t *claim, launcher_t *launcher)
{
    static const onc_part_class_t class = {sizeof(claims_t), create_claims, destroy_claims};
    claims_t *claims = NULL;
    if (claim->way == CLAIM_UNUSED && onc_module_is_loaded(launcher->gpu) &&
        onc_gpu_part(launcher->gpu, ONC_PART_CLAIMS, &class, (void **)&claims) == CUDA_SUCCESS) {
        *claim = (onc_claim_t){
            .cover.await_start = await_start, .gpu = launcher->gpu, .stream = launcher->stream};
        claim->way = begin(claim, claims);
    }
    claim->cover.stand_in = claim->way == CLAIM_BY_HOST ? &takeover : NULL;
    launcher->cover = claim->way != CLAIM_UNUSED ? &claim->cover : NULL;
}

bool onc_claim_waive(onc_claim_t *claim, const onc_gpu_t *gpu)
{
    if (claim->way == CLAIM_UNUSED) {
        claim->way = CLAIM_WAIVED;
        stalls_count_unclaimed(1);
    }
    return !onc_kernels_may_stall(gpu);
}

/* Bytes with a gap between them go by a copy engine, and so queue behind no kernel. */
static CUresult write_refusal(const onc_claim_t *claim, pinned_t *pinned, uint8_t value)
{
    const size_t pitch = offsetof(claim_word_t, refused_too) - offsetof(claim_word_t, refused);
    memset(pinned->memory, value, 2 * pitch);
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .srcDevice = (uintptr_t)pinned->memory,
                                .srcPitch = pitch,
                                .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .dstDevice = claim->cover.claim + offsetof(claim_word_t, refused),
                                .dstPitch = pitch,
                                .WidthInBytes = 1,
                                .Height = 2};
    CUstream stream = claim->gpu->streams[ONC_STREAM_SETUP];
    ONC_TRY(ONC_CUDA(cuMemcpy2DAsync, &copy, stream));
    return ONC_CUDA(cuStreamSynchronize, stream);
}

/*
 * A kernel can take the word only while it is not refused. So once the refusal is there, the one
 * that has it is the last to run. After an error the context has failed, which the owner will find.
 */
static bool withdraw(onc_claim_t *claim, pinned_t *pinned)
{
    claim_word_t word = {.started = 1};
    unsigned *have_run = &claim->cover.have_run;
    if (onc_pinned_pin(pinned) != CUDA_SUCCESS || write_refusal(claim, pinned, 1) != CUDA_SUCCESS) {
        return false;
    }
    while (word.started != 0) {
        if (takeover_read(claim->gpu, &word, claim->cover.claim, sizeof word) != CUDA_SUCCESS) {
            return false;
        }
        *have_run = word.runs - claims_of(claim->gpu)->runs[claim->slot];
        if (*have_run + word.started == claim->cover.launches) {
            write_refusal(claim, pinned, 0);
            return false;
        }
    }
    return true;
}

static bool withdraw_if_late(onc_claim_t *claim)
{
    uint64_t now = clock_now();
    if (claim->deadline == 0) {
        claim->deadline = now + start_timeout + claim->cover.host_time;
    }
    if (now < claim->deadline) {
        return false;
    }
    claim->deadline = UINT64_MAX;
    if (!onc_gpu_alive(claim->gpu) || (claim->cover.start_flag != 0 && has_started(claim))) {
        return false;
    }
    onc_usage.late_launches++;
    ONC_IN_CONTEXT(claim->gpu);
    pinned_t *pinned = onc_pinned_take(claim->gpu, sizeof(claim_word_t));
    bool is_withdrawn = pinned != NULL && withdraw(claim, pinned);
    onc_pinned_give_back(pinned);
    if (is_withdrawn) {
        retire(claim);
        claim->cover.claim = 0;
        claim->way = CLAIM_BY_HOST;
    }
    return is_withdrawn;
}

/* The time that withdrawn kernels have waited counts, since this work would have waited too. */
static bool has_waited_enough(onc_claim_t *claim)
{
    claims_t *claims = claims_of(claim->gpu);
    uint64_t since = stalled_since(claim->gpu, claims);
    uint64_t now = clock_now();
    if (claim->deadline == 0) {
        claim->deadline = (since != 0 ? since : now + start_timeout) + claim->cover.host_time;
    }
    if (since == 0 && claim->slot < CLAIM_SLOTS &&
        !is_pending(claims, claims->last_watched[claim->stream])) {
        claim->way = CLAIM_UNUSED;
    } else if (now >= claim->deadline) {
        onc_usage.late_launches++;
        claim->way = CLAIM_BY_HOST;
    }
    return claim->way != CLAIM_PUT_OFF;
}

static bool is_due_again(onc_claim_t *claim)
{
    switch (claim->way) {
    case CLAIM_LAUNCHED:
        return withdraw_if_late(claim);
    case CLAIM_PUT_OFF:
        return has_waited_enough(claim);
    case CLAIM_WITHDRAWN:
        claim->way = CLAIM_BY_HOST;
        return true;
    default:
        return false;
    }
}

bool onc_claim_needs_relaunch(onc_claim_t *claim)
{
    bool is_due = is_due_again(claim);
    claim->cover.launches = is_due ? 0 : claim->cover.launches;
    return is_due;
}

void onc_claim_end(onc_claim_t *claim, bool has_run)
{
    if (claim->way == CLAIM_WAIVED) {
        stalls_count_unclaimed(-1);
    }
    claims_t *claims = claim->way == CLAIM_LAUNCHED ? claims_of(claim->gpu) : NULL;
    if (claims != NULL && has_run) {
        stop_watching(claim, claims);
        claims->runs[claim->slot] += claim->cover.launches;
        atomic_store_explicit(&claims->taken[claim->slot], false, memory_order_release);
    } else if (claims != NULL) {
        retire(claim);
    }
    claim->way = CLAIM_UNUSED;
}

CUresult onc_claim_record_end(onc_claim_t *claim, onc_event_t *end, onc_gpu_t *gpu,
                              onc_stream_t stream)
{
    claim->has_unrecorded_end = claim->way == CLAIM_LAUNCHED && !has_started(claim);
    return claim->way <= CLAIM_WAIVED ||
                   (claim->way == CLAIM_LAUNCHED && !claim->has_unrecorded_end)
               ? onc_event_record(end, gpu, gpu->streams[stream])
               : CUDA_SUCCESS;
}

static CUresult poll_kernels(onc_claim_t *claim, onc_event_t *end)
{
    if (claim->way == CLAIM_LAUNCHED && claim->has_unrecorded_end) {
        /* If the work is late and could not be withdrawn, the event will tell why. */
        if (!has_started(claim) && claim->deadline != UINT64_MAX) {
            return CUDA_ERROR_NOT_READY;
        }
        claim->has_unrecorded_end = false;
        ONC_TRY(onc_gpu_alive(claim->gpu)
                    ? onc_event_record(end, claim->gpu, claim->gpu->streams[claim->stream])
                    : CUDA_ERROR_CONTEXT_IS_DESTROYED);
    }
    return onc_event_poll(end);
}

CUresult onc_claim_poll(onc_claim_t *claim, onc_event_t *end)
{
    if (claim->way == CLAIM_PUT_OFF || claim->way == CLAIM_WITHDRAWN) {
        return CUDA_ERROR_NOT_READY;
    }
    CUresult result = claim->way == CLAIM_BY_HOST ? CUDA_SUCCESS : poll_kernels(claim, end);
    if (result != CUDA_ERROR_NOT_READY) {
        onc_event_clear(end);
        onc_claim_end(claim, result == CUDA_SUCCESS);
    }
    return result;
}
