/* Words in this process's segment that a GPU writes. The host sees them sooner than an event. */
#ifndef ONC_RUNTIME_TRANSFER_SIGNALS_H
#define ONC_RUNTIME_TRANSFER_SIGNALS_H

#include "runtime/cuda/event.h"
#include "runtime/shm/segment.h"

/* Given once the counter at that offset of the segment has reached the value. Zeros are given. */
typedef struct {
    uint64_t offset, value;
} onc_signal_t;

static inline bool onc_signal_is_given(onc_signal_t signal, const peer_t *owner)
{
    return signal.value == 0 ||
           *(_Atomic uint64_t *)((char *)owner->segment + signal.offset) >= signal.value;
}

/* False while there is no shared memory for them, or CUDA refuses to register it. */
bool signals_exist(onc_gpu_t *gpu);

/* Once they exist: has the stream give a signal after what it holds. The context is current. */
CUresult signal_enqueue(onc_gpu_t *gpu, onc_stream_t stream, onc_signal_t *signal);

/* A flag that one launch sets at its end. */
typedef struct {
    int index;
    uint64_t device_address; /* 0 if there is none */
} launch_flag_t;

/* If a flag is free, the event watches it from now on. */
ONC_EXPORT launch_flag_t onc_flag_take(onc_gpu_t *gpu, onc_stream_t stream, onc_event_t *event);
ONC_EXPORT void onc_flag_give_back(onc_gpu_t *gpu, launch_flag_t *flag);

#endif
