#include "runtime/transfer/flags.h"

#include "runtime/shm/arena.h"

enum {
    FLAGS = 8
};

typedef struct {
    onc_mutex_t lock;
    int unit; /* the first of the arena's, each of which has a flag_t; or -1 */
    uint32_t offset;
    uint64_t device_address;
    atomic_bool exist;
    atomic_flag taken[FLAGS];
} launch_flags_t;

static CUresult create_flags(onc_gpu_t *gpu, void *part)
{
    (void)gpu;
    *(launch_flags_t *)part = (launch_flags_t){ONC_MUTEX(ONC_LOCK_LAUNCH_FLAGS), .unit = -1};
    return CUDA_SUCCESS;
}

static void destroy_flags(void *part, bool context_alive)
{
    (void)context_alive;
    const launch_flags_t *flags = part;
    if (flags->unit >= 0) {
        onc_arena_give_back(flags->unit, NULL, 0);
    }
}

static _Atomic uint64_t *word_of(const launch_flags_t *flags, int index)
{
    return &((flag_t *)((char *)onc_segment_own()->segment + flags->offset))[index].done;
}

/* False while there is no shared memory, or CUDA refuses it. The next call tries again. */
static bool flags_exist(onc_gpu_t *gpu)
{
    static const onc_part_class_t class = {sizeof(launch_flags_t), create_flags, destroy_flags};
    launch_flags_t *flags = NULL;
    if (onc_gpu_part(gpu, ONC_PART_LAUNCH_FLAGS, &class, (void **)&flags) != CUDA_SUCCESS) {
        return false;
    }
    if (flags->exist) {
        return true;
    }
    ONC_LOCKED(&flags->lock);
    if (flags->unit < 0) {
        flags->unit = onc_arena_take((size_t)FLAGS * ARENA_UNIT);
    }
    if (!flags->exist && flags->unit >= 0 &&
        onc_arena_flag(gpu, flags->unit, &flags->offset, &flags->device_address) == CUDA_SUCCESS) {
        memset((void *)word_of(flags, 0), 0, FLAGS * sizeof(flag_t));
        flags->exist = true;
    }
    return flags->exist;
}

/* The lowest that is free, so that a launch that recurs has the same arguments. */
launch_flag_t onc_flag_take(onc_gpu_t *gpu, onc_stream_t stream, onc_event_t *event)
{
    launch_flags_t *flags = flags_exist(gpu) ? gpu->parts[ONC_PART_LAUNCH_FLAGS] : NULL;
    for (int index = 0; flags != NULL && index < FLAGS; index++) {
        if (!atomic_flag_test_and_set(&flags->taken[index])) {
            onc_event_watch_flag(event, gpu, stream, word_of(flags, index));
            return (launch_flag_t){index, flags->device_address + index * sizeof(flag_t)};
        }
    }
    return (launch_flag_t){0};
}

void onc_flag_give_back(onc_gpu_t *gpu, launch_flag_t *flag)
{
    launch_flags_t *flags = gpu->parts[ONC_PART_LAUNCH_FLAGS];
    if (flag->device_address != 0 && flags != NULL) {
        atomic_flag_clear_explicit(&flags->taken[flag->index], memory_order_release);
    }
    flag->device_address = 0;
}
