/* How and when a collective ended. */
#ifndef ONC_OBSERVE_OUTCOME_H
#define ONC_OBSERVE_OUTCOME_H

#include "collectives/core/vocabulary.h"

#include <stdint.h>
#include <time.h>

typedef struct {
    route_t route;
    reason_t reason;
    int mpi_error;
    uint64_t nanoseconds; /* since it began */
} outcome_t;

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
