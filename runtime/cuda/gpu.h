/* All that the plug-ins hold on one device, in one of the application's contexts. */
#ifndef ONC_RUNTIME_CUDA_GPU_H
#define ONC_RUNTIME_CUDA_GPU_H

#include "runtime/cuda/pointer.h"
#include "runtime/util/lock.h"

#include <stdatomic.h>

typedef enum {
    ONC_STREAM_KERNELS,      /* the shared route */
    ONC_STREAM_MEMCPY,       /* follows the legacy default stream */
    ONC_STREAM_SCOUTS,       /* empty kernels that find out whether NCCL's could start */
    ONC_STREAM_NCCL,         /* may wait for other GPUs, so nothing else queues behind it */
    ONC_STREAM_NCCL_SIDE,    /* our kernels that run while that one has NCCL's */
    ONC_STREAM_NCCL_ORDERED, /* like ONC_STREAM_NCCL, and follows the legacy default stream */
    ONC_STREAM_MARKS,        /* has no work, so that its events follow the legacy stream alone */
    ONC_STREAM_SETUP,        /* waits for nothing, so that the host may wait for it */
    ONC_STREAM_COPIES,       /* the kernels of transfers, unless those are in stream order */
    ONC_STREAM_DOWNLOADS,    /* the copy engines' transfers to the host */
    ONC_STREAM_UPLOADS,      /* their others */
    ONC_STREAM_COUNT
} onc_stream_t;

/* Whether it follows the legacy default stream by itself, unless wait_for is none. */
static inline bool onc_stream_is_ordered(onc_stream_t stream)
{
    return stream == ONC_STREAM_MEMCPY || stream == ONC_STREAM_NCCL_ORDERED ||
           stream == ONC_STREAM_MARKS;
}

/* Parts that their users create on demand. They are released with the GPU. */
typedef enum {
    ONC_PART_IDLE,
    ONC_PART_REPLAYS, /* before the kernels that they launch */
    ONC_PART_KERNELS,
    ONC_PART_EXCHANGE,
    ONC_PART_SCRATCH,
    ONC_PART_HOST_SCRATCH,
    ONC_PART_TRANSFERS,
    ONC_PART_UNATTENDED_TRANSFERS,
    ONC_PART_LAUNCH_FLAGS,
    ONC_PART_CLAIMS,
    ONC_PART_PROBE,
    ONC_PART_FLAGS,
    ONC_PART_EVENTS,
    ONC_PART_COUNT
} onc_part_t;

typedef struct onc_gpu onc_gpu_t;

typedef struct {
    size_t size;
    CUresult (*create)(onc_gpu_t *gpu, void *part); /* may be NULL; the part is zeroed */
    void (*destroy)(void *part, bool context_alive);
} onc_part_class_t;

/* Stays allocated until the last onc_gpus_release, also once its context is gone. */
struct onc_gpu {
    onc_gpu_t *next;
    CUcontext context;
    int device;
    bool primary;   /* the runtime API's context, as opposed to one made by cuCtxCreate */
    bool under_mps; /* so that processes which share the device need not take turns */
    bool shares_managed_memory; /* the CPU may use that while kernels run */
    uint32_t serial;            /* never reused within a process, and never 0 */
    CUuuid uuid;
    int multiprocessors;
    bool orders_rdma_for_itself;   /* but not for other GPUs, until it is told to flush */
    unsigned long long context_id; /* a reset changes it */
    void *checkmem; /* or NULL; registered with the context, which forgets it at its end */
    atomic_bool gone;
    atomic_bool syncs_memops;     /* we have asked for that on all of its memory */
    atomic_bool had_room_for_ucx; /* see messages/ucx.c */
    atomic_bool has_captured;     /* a capture has been seen on a blocking stream */
    CUstream streams[ONC_STREAM_COUNT];
    atomic_uint own_streams; /* a bit for each; see streams.h */
    onc_mutex_t lock;
    void *_Atomic parts[ONC_PART_COUNT];
    const onc_part_class_t *part_classes[ONC_PART_COUNT];
};

/* Each plug-in holds the set of GPUs from its start to its end; the last release frees them. */
ONC_EXPORT void onc_gpus_retain(void);
ONC_EXPORT void onc_gpus_release(void);

/*
 * Neither creates a context: they return CUDA_ERROR_INVALID_CONTEXT if there is none. A green
 * context counts as its device's primary one, which owns its memory and outlives it. The first also
 * makes the application's blocking copies on that allocation finish before they return.
 */
ONC_EXPORT CUresult onc_gpu_of(const onc_pointer_t *pointer, onc_gpu_t **gpu);
ONC_EXPORT CUresult onc_gpu_current(onc_gpu_t **gpu);

/* All of them, newest first, dead ones too. */
onc_gpu_t *gpus_first(void);

/* The same for a thread of the application's, which may be running while MPI ends. */
void gpus_for_each(void (*action)(onc_gpu_t *gpu));

/* Notices which contexts are gone. */
void gpus_check_contexts(void);

/* The current one, or else the newest whose context is alive, or NULL. */
ONC_EXPORT onc_gpu_t *onc_gpu_any(void);

/* False after cudaDeviceReset, cuCtxDestroy or the driver's shutdown: touch nothing of it then. */
ONC_EXPORT bool onc_gpu_alive(onc_gpu_t *gpu);

/*
 * Makes the GPU's context current, and relaxes this thread's capture mode, without which even a
 * query spoils a capture that any thread has open. Pass the result to onc_gpu_leave, which undoes
 * both.
 */
ONC_EXPORT bool onc_gpu_enter(const onc_gpu_t *gpu);
ONC_EXPORT void onc_gpu_leave(bool switched);

/* Whether this thread is between those two calls, so that its CUDA calls are ours. */
bool gpu_is_entered(void);

static inline void onc_gpu_leave_block(const bool *switched)
{
    onc_gpu_leave(*switched);
}

/* Enters the GPU until the end of the block. */
#define ONC_IN_CONTEXT(gpu)                                                                        \
    __attribute__((cleanup(onc_gpu_leave_block), unused)) const bool in_context = onc_gpu_enter(gpu)

/* The green context on this GPU that the application has current on this thread, or NULL. */
ONC_EXPORT CUcontext onc_gpu_green_context(const onc_gpu_t *gpu);

/* The same as onc_gpu_enter, but cheaper, where nothing but launches follows. Those spoil no
 * capture. */
ONC_EXPORT bool onc_gpu_enter_to_launch(const onc_gpu_t *gpu);

ONC_EXPORT CUresult onc_gpu_make_part(onc_gpu_t *gpu, onc_part_t which,
                                      const onc_part_class_t *class);

/* The first call makes the part. */
static inline CUresult onc_gpu_part(onc_gpu_t *gpu, onc_part_t which, const onc_part_class_t *class,
                                    void **part)
{
    CUresult result =
        gpu->parts[which] != NULL ? CUDA_SUCCESS : onc_gpu_make_part(gpu, which, class);
    *part = gpu->parts[which];
    return result;
}

/* Releases that part of every GPU ahead of the rest. */
ONC_EXPORT void onc_gpus_drop_part(onc_part_t which);

#endif
