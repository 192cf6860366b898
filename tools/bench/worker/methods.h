/* The ways to do an entry's work. */
#ifndef BENCH_METHODS_H
#define BENCH_METHODS_H

#include "tools/bench/worker/entry.h"

const method_t *method_named(const char *name);

extern const method_t floor_method, nccl_method;
void floor_stop(void);
void nccl_stop(void);

#endif
