/* What a plug-in tells the runtime about its calls. */
#ifndef ONC_RUNTIME_OBSERVE_OBSERVATION_H
#define ONC_RUNTIME_OBSERVE_OBSERVATION_H

#include <stddef.h>
#include <stdint.h>

enum {
    ONC_MOST_KINDS = 32,
    ONC_MOST_ROUTES = 8
};

/* A plug-in numbers its kinds of call, forms, routes and reasons from 0, and names them here. */
typedef struct {
    const char *component; /* the prefix of its MCA parameters: "coll_nccl" */
    const char *noun;      /* for one of its calls: "collective" */
    unsigned kinds, forms, routes, reasons;
    const char *(*kind_name)(unsigned kind);                /* "Bcast" */
    const char *(*form_name)(unsigned form);                /* "nonblocking" */
    const char *(*call_name)(unsigned kind, unsigned form); /* "MPI_Ibcast" */
    const char *(*route_name)(unsigned route);
    /* Why a call took a slow route, and what the user can do about it. Reason 0 means none. */
    const char *(*reason_text)(unsigned reason);
    const char *(*reason_remedy)(unsigned reason);
} onc_vocabulary_t;

/* One run of a call. The plug-in fills the first four fields and zeroes the rest. */
typedef struct {
    unsigned kind, form;
    size_t bytes;             /* the larger of what this rank sends and receives */
    const char *communicator; /* its name, possibly empty; read only when the call begins */
    const char *name;
    uint64_t serial;
    uint64_t begin_ns;
    uint64_t nvtx_range;
    uint32_t recording; /* which opening of the record files the next two refer to */
    uint32_t site, event;
} observation_t;

/* How a call ended. */
typedef struct {
    unsigned route, reason;
    int mpi_error;
    uint64_t nanoseconds; /* since it began */
} onc_outcome_t;

#endif
