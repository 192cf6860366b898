#include "runtime/transfer/signals.h"

#include "runtime/shm/arena.h"

enum {
    FLAGS = 8, /* then comes a counter for each stream */
    WORDS = FLAGS + ONC_STREAM_COUNT
};

typedef struct {
    onc_mutex_t lock;
    int unit; /* the first of the arena's, each of which has a flag_t; or -1 */
    uint32_t offset;
    uint64_t device_address;
    atomic_bool exist;
    atomic_flag taken[FLAGS];
    uint64_t counts[ONC_STREAM_COUNT]; /* what each counter will reach */
} signals_t;

static CUresult create_signals(onc_gpu_t *gpu, void *part)
{
    (void)gpu;
    *(signals_t *)part = (signals_t){ONC_MUTEX(ONC_LOCK_SIGNALS), .unit = -1};
    return CUDA_SUCCESS;
}

static void destroy_signals(void *part, bool context_alive)
{
    (void)context_alive;
    const signals_t *signals = part;
    if (signals->unit >= 0) {
        onc_arena_give_back(signals->unit, NULL, 0);
    }
}

static _Atomic uint64_t *word_of(const signals_t *signals, int index)
{
    return &((flag_t *)((char *)onc_segment_own()->segment + signals->offset))[index].done;
}

/* What has failed is tried again by the next call. */
bool signals_exist(onc_gpu_t *gpu)
{
    static const onc_part_class_t class = {sizeof(signals_t), create_signals, destroy_signals};
    signals_t *signals = NULL;
    if (onc_gpu_part(gpu, ONC_PART_SIGNALS, &class, (void **)&signals) != CUDA_SUCCESS) {
        return false;
    }
    if (signals->exist) {
        return true;
    }
    ONC_LOCKED(&signals->lock);
    if (signals->unit < 0) {
        signals->unit = onc_arena_take((size_t)WORDS * ARENA_UNIT);
    }
    if (!signals->exist && signals->unit >= 0 &&
        onc_arena_flag(gpu, signals->unit, &signals->offset, &signals->device_address) ==
            CUDA_SUCCESS) {
        memset((void *)word_of(signals, 0), 0, WORDS * sizeof(flag_t));
        signals->exist = true;
    }
    return signals->exist;
}

CUresult signal_enqueue(onc_gpu_t *gpu, onc_stream_t stream, onc_signal_t *signal)
{
    signals_t *signals = gpu->parts[ONC_PART_SIGNALS];
    size_t place = (FLAGS + stream) * sizeof(flag_t);
    ONC_LOCKED(&signals->lock);
    *signal = (onc_signal_t){signals->offset + place, ++signals->counts[stream]};
    return ONC_CUDA(cuStreamWriteValue64, gpu->streams[stream], signals->device_address + place,
                    signal->value, 0);
}

/* The lowest that is free, so that a launch that recurs has the same arguments. */
launch_flag_t onc_flag_take(onc_gpu_t *gpu, onc_stream_t stream, onc_event_t *event)
{
    signals_t *signals = signals_exist(gpu) ? gpu->parts[ONC_PART_SIGNALS] : NULL;
    for (int index = 0; signals != NULL && index < FLAGS; index++) {
        if (!atomic_flag_test_and_set(&signals->taken[index])) {
            onc_event_watch_flag(event, gpu, stream, word_of(signals, index));
            return (launch_flag_t){index, signals->device_address + index * sizeof(flag_t)};
        }
    }
    return (launch_flag_t){0};
}

void onc_flag_give_back(onc_gpu_t *gpu, launch_flag_t *flag)
{
    signals_t *signals = gpu->parts[ONC_PART_SIGNALS];
    if (flag->device_address != 0 && signals != NULL) {
        atomic_flag_clear_explicit(&signals->taken[flag->index], memory_order_release);
    }
    flag->device_address = 0;
}
