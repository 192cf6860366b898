/*
 * A program can promise, by the hint mpi_assert_memory_alloc_kinds, that a communicator gets only
 * device buffers. Once all ranks are known to have done so, the usual blocking calls between nodes
 * go to NCCL with no agreement.
 */
#ifndef ONC_AGREE_ASSERTION_H
#define ONC_AGREE_ASSERTION_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

#include <sys/queue.h>

/* Starts out zeroed. */
typedef struct assertion {
    LIST_ENTRY(assertion) link;
    bool is_shared;   /* all ranks made it in the last agreement */
    uint64_t flags;   /* of that agreement, which stand for those of the calls that have none */
    uint64_t leaders; /* of the team */
} assertion_t;

/* Whether this rank makes it now. Threads could launch calls in any order, and so rule it out. */
bool assertion_is_made(ompi_communicator_t *comm);

void assertion_share(assertion_t *assertion, uint64_t flags, uint64_t leaders);
void assertion_end(assertion_t *assertion);

/* If so, this rank must keep its NCCL communicator, since it could not tell the others. */
bool assertion_relies_on(uint64_t leaders);

#endif
