/* Counters, reports and traces of the collectives that ran. */
#ifndef ONC_OBSERVE_OBSERVE_H
#define ONC_OBSERVE_OBSERVE_H

#include "collectives/core/vocabulary.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* One run of a collective. The caller fills the first four fields. */
typedef struct {
    kind_t kind;
    form_t form;
    size_t bytes;             /* the larger of what this rank sends and receives */
    const char *communicator; /* its name, possibly empty; read by observe_begin alone */
    uint64_t serial;
    uint64_t begin_ns;
    uint64_t nvtx_range;
    uint32_t recording; /* which opening of the record files the next two refer to */
    uint32_t site, event;
} observation_t;

/* While this is false, callers skip observe_begin and observe_end. */
extern atomic_bool observing;

/* When the component registers its parameters; `component` is an mca_base_component_t. */
void observe_register(const void *component);

/* When MPI starts and ends, possibly several times in a process that uses Sessions. */
void observe_start(int world_rank);
void observe_stop(void);

/* On the application's thread, inside the MPI call that starts the collective. */
void observe_begin(observation_t *observation);

/* On any thread. */
void observe_end(const observation_t *observation, route_t route, reason_t reason, int mpi_error);

#endif
