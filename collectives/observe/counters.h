/* The MPI_T performance variables. */
#ifndef ONC_OBSERVE_COUNTERS_H
#define ONC_OBSERVE_COUNTERS_H

#include "collectives/core/vocabulary.h"

#include <stdint.h>

/* `component` is an mca_base_component_t. */
void counters_register(const void *component);

void counters_add(route_t route, kind_t kind, uint64_t bytes, uint64_t nanoseconds);

#endif
