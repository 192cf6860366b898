#include "runtime/observe/log.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

void log_begin(int world_rank, observation_t *observation)
{
    static _Atomic uint64_t calls;
    observation->serial = ++calls;

    char name[256];
    snprintf(name, sizeof name, "%s", observation->communicator);
    for (char *letter = name; *letter; letter++) {
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    }
    fprintf(stderr, "ompi-nccl: rank %d: begin #%" PRIu64 " %s, %zu bytes on \"%s\"\n", world_rank,
            observation->serial, observation->name, observation->bytes, name);
}

void log_end(const onc_vocabulary_t *vocabulary, int world_rank, const observation_t *observation,
             const onc_outcome_t *outcome)
{
    char reason[256] = "", error[32] = "";
    if (outcome->reason != 0)
        snprintf(reason, sizeof reason, " (%s)", vocabulary->reason_text(outcome->reason));
    if (outcome->mpi_error)
        snprintf(error, sizeof error, ", MPI error %d", outcome->mpi_error);
    fprintf(stderr, "ompi-nccl: rank %d: end #%" PRIu64 " %s, route %s%s, %.1f us%s\n", world_rank,
            observation->serial, observation->name, vocabulary->route_name(outcome->route), reason,
            (double)outcome->nanoseconds / 1e3, error);
}
