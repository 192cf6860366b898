/*
 * Some CUDA calls wait for all of a context's work, and block its other threads meanwhile. If that
 * work needs one of those threads, the process hangs. So every call that queues work which might
 * not end by itself passes through this gate, and we close the gate before we make such a call.
 */
#ifndef ONC_RUNTIME_CUDA_GATE_H
#define ONC_RUNTIME_CUDA_GATE_H

#include <stdbool.h>

/* Waits while another thread has the gate closed. Calls nest. */
void gate_enter(void);
void gate_leave(void);
bool gate_is_entered(void); /* by this thread */

/*
 * Waits while another thread has the gate closed, and closes it. Calls nest. It opens by itself
 * after two seconds, so that the worst it can do to the application is to delay a launch.
 */
void gate_close(void);
void gate_open(void);

/* Whether all other threads that had entered have left. */
bool gate_is_clear(void);

/* Until the gate opens, it lets our own threads pass, and those that they have started. */
void gate_admit_own_threads(void);

/* Whether a job of ours has started this thread, or the thread that started it. */
bool gate_thread_is_ours(void);

/* The name of a job's thread. Threads inherit it, and so do those that NCCL starts for us. */
#define ONC_THREAD_NAME "ompi-nccl"

#endif
