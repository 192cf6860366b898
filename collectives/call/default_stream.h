/*
 * Stock Open MPI waits for work on the legacy default stream, and programs rely on that. This keeps
 * track of one call's wait for the work that was queued there before the call, or for what
 * accelerator_cuda_wait_for names instead.
 */
#ifndef ONC_CALL_DEFAULT_STREAM_H
#define ONC_CALL_DEFAULT_STREAM_H

#include "runtime/cuda/event.h"

typedef enum {
    DEFAULT_STREAM_CLEAR,    /* there is nothing to wait for */
    DEFAULT_STREAM_DEFERRED, /* not looked at yet, which must happen before the call returns */
    DEFAULT_STREAM_ON_HOST,  /* the host polls the events */
    DEFAULT_STREAM_ON_GPU    /* the stream that runs the collective waits */
} default_stream_state_t;

enum {
    DEFAULT_STREAM_GPUS = 3
};

/* Starts out zeroed. */
typedef struct {
    default_stream_state_t state;
    onc_gpu_t *gpus[DEFAULT_STREAM_GPUS]; /* those given to default_stream_defer, or NULL */
    onc_event_t events[DEFAULT_STREAM_GPUS];
} default_stream_t;

/* Any may be NULL. `caller` is a third one, which differs from the others. */
void default_stream_defer(default_stream_t *wait, onc_gpu_t *input, onc_gpu_t *output,
                          onc_gpu_t *caller);

/* These two end the deferral. The second is for buffers that are all on `gpu`. */
CUresult default_stream_wait_on_host(default_stream_t *wait);
CUresult default_stream_wait_on_gpu(default_stream_t *wait, onc_gpu_t *gpu, onc_stream_t stream);

/*
 * Picks the stream for a launch: `plain` if that has nothing to wait for or is waiting already, and
 * otherwise `ordered`, which follows the default stream by itself at less cost than any event.
 */
onc_stream_t default_stream_choose(default_stream_t *wait, onc_stream_t plain,
                                   onc_stream_t ordered);

/* CUDA_ERROR_NOT_READY until the work is done. It also ends a deferral. */
CUresult default_stream_poll(default_stream_t *wait);

void default_stream_close(default_stream_t *wait);

#endif
