#include "runtime/memory/pinned.h"

#include "runtime/cuda/idle.h"
#include "runtime/observe/usage.h"
#include "runtime/topology/numa.h"
#include "runtime/util/limits.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    LARGE_STEP = 16 << 20,
    BLANK_DISCOUNT = 256 /* against the limit on idle blocks */
};

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_PINNED);
static pinned_t *newest_first;
static size_t idle_bytes;

size_t onc_pinned_capacity(size_t bytes)
{
    size_t capacity = SMALLEST_PINNED;
    while (capacity < bytes && capacity < LARGE_STEP) {
        capacity *= 2;
    }
    return roundup(MAX(bytes, 1), capacity);
}

static size_t weight_of(const pinned_t *pinned)
{
    return pinned->capacity / (pinned->is_blank ? BLANK_DISCOUNT : 1);
}

static pinned_t *take_idle(const onc_gpu_t *gpu, size_t capacity)
{
    ONC_LOCKED(&lock);
    pinned_t **link = &newest_first;
    while (*link != NULL && ((*link)->gpu != gpu || (*link)->capacity != capacity)) {
        link = &(*link)->next;
    }
    pinned_t *pinned = *link;
    if (pinned != NULL) {
        INVARIANT(idle_bytes >= weight_of(pinned));
        *link = pinned->next;
        idle_bytes -= weight_of(pinned);
    }
    return pinned;
}

pinned_t *onc_pinned_take(onc_gpu_t *gpu, size_t bytes)
{
    size_t capacity = onc_pinned_capacity(bytes);
    pinned_t *pinned = take_idle(gpu, capacity);
    if (pinned != NULL) {
        pinned->bytes = bytes;
        return pinned;
    }
    pinned = malloc(sizeof *pinned);
    if (pinned == NULL) {
        return NULL;
    }
    char *memory = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        free(pinned);
        return NULL;
    }
    *pinned = (pinned_t){
        .gpu = gpu, .memory = memory, .bytes = bytes, .capacity = capacity, .is_blank = true};
    return pinned;
}

CUresult onc_pinned_pin(pinned_t *pinned)
{
    if (pinned->device_address != 0) {
        return CUDA_SUCCESS;
    }
    onc_place_near_gpu(pinned->gpu->device, pinned->memory, pinned->capacity);
    madvise(pinned->memory, pinned->capacity, MADV_HUGEPAGE);
    ONC_TRY(onc_host_map(pinned->memory, pinned->capacity, &pinned->device_address));
    onc_usage.pinned_bytes += pinned->capacity;
    return CUDA_SUCCESS;
}

void pinned_unpin(const pinned_t *pinned, bool context_alive)
{
    if (pinned->device_address != 0) {
        onc_usage.pinned_bytes -= pinned->capacity;
        (void)(context_alive && ONC_CUDA(cuMemHostUnregister, pinned->memory));
    }
}

static void free_block(void *block, bool context_alive)
{
    pinned_t *pinned = block;
    pinned_unpin(pinned, context_alive);
    munmap(pinned->memory, pinned->capacity);
    free(pinned);
}

static void free_all(pinned_t *pinned)
{
    for (pinned_t *next = NULL; pinned != NULL; pinned = next) {
        next = pinned->next;
        onc_release_when_idle(pinned->gpu, free_block, pinned, ONC_RELEASE_SOON);
    }
}

/* Keeps the newest blocks that fit in `limit`, and returns the others. */
static pinned_t *trim(size_t limit)
{
    ONC_LOCKED(&lock);
    pinned_t *surplus = NULL;
    size_t kept = 0;
    for (pinned_t **link = &newest_first; idle_bytes > limit;) {
        pinned_t *pinned = *link;
        if (kept + weight_of(pinned) <= limit) {
            kept += weight_of(pinned);
            link = &pinned->next;
        } else {
            *link = pinned->next;
            idle_bytes -= weight_of(pinned);
            pinned->next = surplus;
            surplus = pinned;
        }
    }
    return surplus;
}

void onc_pinned_give_back_unused(pinned_t *pinned)
{
    onc_gpu_t *gpu = pinned->gpu;
    onc_lock(&lock);
    pinned->next = newest_first;
    newest_first = pinned;
    idle_bytes += weight_of(pinned);
    bool too_many = idle_bytes > onc_limits.pinned_bytes;
    onc_unlock(&lock);
    /* While they cannot be freed they stay of use, so that no more pile up. */
    if (too_many && onc_idle_begin(gpu, ONC_BRIEFLY)) {
        free_all(trim(onc_limits.pinned_bytes));
        onc_idle_end();
    }
}

void onc_pinned_give_back(pinned_t *pinned)
{
    if (pinned != NULL) {
        pinned->is_blank = false;
        onc_pinned_give_back_unused(pinned);
    }
}

void pinned_stop(void)
{
    free_all(trim(0));
}
