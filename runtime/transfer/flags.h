/* Words in this process's segment that a kernel sets. The host sees them sooner than an event. */
#ifndef ONC_RUNTIME_TRANSFER_FLAGS_H
#define ONC_RUNTIME_TRANSFER_FLAGS_H

#include "runtime/cuda/event.h"

/* A flag that one launch sets at its end. */
typedef struct {
    int index;
    uint64_t device_address; /* 0 if there is none */
} launch_flag_t;

/* If a flag is free, the event watches it from now on. */
ONC_EXPORT launch_flag_t onc_flag_take(onc_gpu_t *gpu, onc_stream_t stream, onc_event_t *event);
ONC_EXPORT void onc_flag_give_back(onc_gpu_t *gpu, launch_flag_t *flag);

#endif
