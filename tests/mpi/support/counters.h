/* The plug-in's MPI_T variables, which tell by which route calls ran. */
#ifndef TEST_SUPPORT_COUNTERS_H
#define TEST_SUPPORT_COUNTERS_H

#include "tests/mpi/support/test.h"

typedef struct {
    long pass, shared, nccl, staged, messages, peer;
    long gpu; /* shared, peer and nccl together */
} routes_t;

/* Calls count from the first use of any of these. */
routes_t routes_now(void);
routes_t routes_since(routes_t before);

/* A level, named without "coll_nccl_": mapped_bytes, device_bytes, pinned_bytes or comms.
 * Or a count: direct_calls, of sends that their receivers have fetched; or osc_cuda_direct_calls
 * and osc_cuda_staged_calls, of one-sided calls; or late_launches. On a busy machine a simulated
 * kernel may be late too, and that takes copies. */
size_t plugin_level(const char *name);

/* How device buffers should travel on the world communicator in this job: "shared", "peer",
 * "nccl", "staged", or "any" where size thresholds decide. From --route, else the runner's
 * TEST_ROUTE. */
const char *expected_route(void);
bool expecting_gpu(void);
bool expecting_our_kernels(void);

/* Checks that this rank made that many calls by the route, which may also be "gpu" or "any". */
#define CHECK_ROUTE(before, route, calls) check_route(before, route, calls, __FILE__, __LINE__)
void check_route(routes_t before, const char *route, long calls, const char *file, int line);

#endif
