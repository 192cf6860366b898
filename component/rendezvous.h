/*
 * Lets the ranks of a node tell each other where they are bound, before MPI can carry messages.
 * Only some launchers say that themselves.
 *
 * Each rank appends a record to one file, and a rank that times out appends an invalid one. The
 * first `ranks` records decide the outcome, so all ranks reach the same one, however late they are.
 */
#ifndef ONC_COMPONENT_RENDEZVOUS_H
#define ONC_COMPONENT_RENDEZVOUS_H

#include <hwloc.h>
#include <limits.h>
#include <stdbool.h>

typedef struct {
    char path[PATH_MAX];
    int rank; /* within the node */
    int ranks;
    int timeout_ms;
} onc_rendezvous_t;

/*
 * Tells the others cpusets[rank], and waits to fill in theirs. A rank whose own is empty takes no
 * GPU, and so does not wait. Returns whether all are known.
 */
bool onc_exchange_cpusets(const onc_rendezvous_t *rendezvous, const hwloc_cpuset_t *cpusets);

#endif
