/* One Allreduce whose answer is known in closed form, for tests that are about something else. */
#ifndef TEST_SUPPORT_SUMS_H
#define TEST_SUPPORT_SUMS_H

#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/memory.h"

/* Ranks agree on a route for every call this large. */
#define AGREED_BYTES MIB

typedef struct {
    buffer_t send, receive;
    int count, size;
    uint32_t salt;
} sum_t;

sum_t sum_new(memory_t kind, size_t bytes);
void sum_free(sum_t *sum);

/* New inputs, which depend on the rank in comm and the salt. The result is wiped. */
void sum_load(sum_t *sum, MPI_Comm comm, uint32_t salt);
int sum_call(const sum_t *sum, MPI_Comm comm);
void sum_start(const sum_t *sum, MPI_Comm comm, MPI_Request *request);
void sum_check(const sum_t *sum);

/* Load, call and check. */
void sum_run(sum_t *sum, MPI_Comm comm, uint32_t salt);

/* The same --repeats=N times, or once. With enough, the next call is launched as a graph. */
void sum_repeat(sum_t *sum, MPI_Comm comm);

/* The same on buffers of its own; checks the route too unless that is NULL. */
void sum_once(MPI_Comm comm, memory_t kind, size_t bytes, const char *route);

/* Shows the plug-in device buffers, so that ranks agree on the calls that follow. */
void prime(MPI_Comm comm);

#endif
