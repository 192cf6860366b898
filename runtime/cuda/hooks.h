/* What the application does in CUDA, as far as we must know it to keep out of its way. */
#ifndef ONC_RUNTIME_CUDA_HOOKS_H
#define ONC_RUNTIME_CUDA_HOOKS_H

#include "runtime/cuda/driver.h"

#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    /* Without hooks nothing below is known, and so we neither load kernels nor share memory. */
    atomic_bool is_hooked;
    atomic_int open_captures;
    atomic_bool has_launched_beside_capture; /* since the oldest of those began */
    atomic_bool has_side_work;               /* see side_work.h */
    atomic_bool has_started_nccl;
    /* Ours that may yet launch NCCL. */
    atomic_int nccl_requests;
} onc_application_t;

ONC_EXPORT extern onc_application_t onc_application;

/* These run on the application's threads, within its CUDA calls. */
typedef struct {
    void (*will_free)(uintptr_t address, size_t bytes);
    void (*context_has_ended)(void);
    /* An allocation has failed. True if it should be tried, and this asked, once more. */
    bool (*find_memory)(size_t bytes, uint64_t since);
    void (*will_count_memory)(void);
    void (*side_work_changes)(void); /* before the first launch, or after the last wait */
    void (*starts_nccl)(void);       /* for the first time */
} onc_listener_t;

/* Once this returns, the previous listener is no longer running. It may be given NULL. */
void hooks_listen(const onc_listener_t *next);

/* Installs all hooks for the life of the process, or none. */
void hooks_install(void);

/* Why there are none, or NULL. */
ONC_EXPORT const char *onc_hooks_problem(void);

#endif
