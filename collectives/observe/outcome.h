/* How and when a collective ended. */
#ifndef ONC_OBSERVE_OUTCOME_H
#define ONC_OBSERVE_OUTCOME_H

#include "collectives/core/vocabulary.h"

#include <stdint.h>

typedef struct {
    route_t route;
    reason_t reason;
    int mpi_error;
    uint64_t nanoseconds; /* since it began */
} outcome_t;

#endif
