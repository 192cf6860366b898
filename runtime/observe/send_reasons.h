/* Why a message from device memory went through the host. */
#ifndef ONC_RUNTIME_OBSERVE_SEND_REASONS_H
#define ONC_RUNTIME_OBSERVE_SEND_REASONS_H

typedef enum {
    REASON_NONE,
    /* Strict mode allows these four, which a program cannot or need not avoid. */
    REASON_SMALL,
    REASON_LATE_RECEIVER,
    REASON_HOST_RECEIVER,
    REASON_GPU_BUSY,
    REASON_NO_PLUGIN,
    REASON_SCATTERED,
    REASON_NO_SHARED_MEMORY,
    REASON_NO_SCRATCH,
    REASON_NO_IPC,
    REASON_CUDA_FAILED,
    REASON_PML,
    REASON_COUNT
} send_reason_t;

#endif
