/* A kernel that keeps a stream busy until the host releases it. */
#ifndef TEST_SUPPORT_HOLD_H
#define TEST_SUPPORT_HOLD_H

#include "tests/mpi/support/test.h"

typedef struct hold hold_t;

/* Loads the kernel into the current context, which must be idle. */
hold_t *hold_new(void);
void hold_free(hold_t *hold);

/*
 * Returns once the kernel runs. If it is not released within --hold-seconds, the test fails, since
 * some call must be waiting for it.
 */
void hold_start(hold_t *hold, CUstream stream);

/* The same with enough blocks to hold every multiprocessor. */
void hold_whole_gpu(hold_t *hold, CUstream stream);

/* These return at once. The kernel ends when the caller makes that word of pinned memory nonzero.
 */
void hold_launch(hold_t *hold, CUstream stream);
void hold_launch_on_whole_gpu(hold_t *hold, CUstream stream);
CUdeviceptr hold_release_word(const hold_t *hold);

/* The same as hold_start, but it ends by itself after a tenth of a second, for calls that should
 * wait for it. */
void hold_briefly(hold_t *hold, CUstream stream);

/* Launches it with a bad address, which ends the context's use. It does not wait. */
void hold_fault(hold_t *hold, CUstream stream);

/* Must follow each hold_start and hold_briefly. It waits for the kernel's stream. */
void hold_release(hold_t *hold);

#endif
