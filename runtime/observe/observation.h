/* What a plug-in tells the runtime about its calls. */
#ifndef ONC_RUNTIME_OBSERVE_OBSERVATION_H
#define ONC_RUNTIME_OBSERVE_OBSERVATION_H

#include <stddef.h>
#include <stdint.h>

enum {
    ONC_MOST_KINDS = 32,
    ONC_MOST_ROUTES = 8,
    ONC_NAME_SIZE = 40
};

/*
 * Why a call took a slow route, and what the user can do about it. A report knows that there is
 * nothing to mend by how the remedy begins: see NOTHING_TO_MEND in tools/ompi_nccl/text_report.py.
 */
typedef struct {
    int severity; /* on the plug-in's own scale */
    const char *text, *remedy;
} onc_reason_t;

/* A plug-in numbers its kinds of call, forms, routes and reasons from 0. Reason 0 means none. */
typedef struct {
    const char *noun; /* for one of its calls: "collective" */
    unsigned kinds, forms, routes, reasons;
    char (*call_names)[ONC_NAME_SIZE]; /* all forms of each kind in turn: "MPI_Ibcast" */
    const char *const *form_names, *const *route_names;
    const onc_reason_t *reason_table;
} onc_vocabulary_t;

/* One run of a call. The plug-in fills the first five fields and zeroes the rest. */
typedef struct {
    unsigned kind, form;
    size_t bytes;             /* the larger of what this rank sends and receives */
    const char *communicator; /* its name, possibly empty; read only when the call begins */
    uint64_t waited_ns;       /* for the default stream; read only when the call ends */
    const char *name;
    uint64_t serial;
    uint64_t begin_ns;
    uint64_t nvtx_range;
    uint32_t recording; /* which opening of the record files the next two refer to */
    uint32_t site, event;
    unsigned set_ups; /* the count in onc_history when the call began */
} observation_t;

/* How a call ended. */
typedef struct {
    unsigned route, reason;
    int mpi_error;
    uint64_t nanoseconds; /* since it began */
} onc_outcome_t;

#endif
