/* The ways to do an entry's work. */
#ifndef BENCH_METHODS_H
#define BENCH_METHODS_H

#include "tools/bench/worker/entry.h"

const method_t *method_named(const char *name);

#define MPI_METHOD .has_result = true, .calls_mpi = true

/* Makes the entry's MPI call in its form, and waits for it. */
void run_mpi(entry_t *entry);
void run_staged_by_hand(entry_t *entry);
void call_and_check(entry_t *entry);

MPI_Op user_op_sum(void);

extern const method_t mixed_method, apart_method, outstanding_method, rotation_method, arena_method;
extern const method_t busy_method, whole_gpu_method, fresh_method;
extern const method_t put_method, get_method, fence_method, new_window_method, idle_windows_method;
extern const method_t put_allocated_method, get_allocated_method, copy_down_method, copy_up_method;
extern const method_t computing_method, kernel_after_method, receives_first_method;
extern const method_t sends_first_method, replace_method, bsend_method, copied_by_hand_method;
extern const method_t many_puts_method, many_gets_method, span_by_hand_method;
extern const method_t cpu_wrote_method, cpu_wrote_by_hand_method, kernel_wrote_method;
extern const method_t kernel_wrote_by_hand_method, short_lived_method, short_lived_by_hand_method;
extern const method_t floor_method, nccl_method;
extern const method_t queued_method, graph_method, replay_method;
void floor_stop(void);
void nccl_stop(void);

#endif
