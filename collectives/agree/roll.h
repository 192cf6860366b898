/*
 * The roll call, by which the ranks of one node find whether all have device buffers in a call.
 * It serves a channel that has had host buffers, until ranks agree on every call. A rank with host
 * buffers answers with one store and waits for nothing, so no device call need be missed.
 *
 * Each rank has a tally in its segment, and introduces that once, by message, to the ranks that it
 * would send to in an exchange. The rounds are an exchange's too: in the round at distance d, a
 * rank learns from rank + d that the 2d ranks from itself upwards have device buffers.
 */
#ifndef ONC_AGREE_ROLL_H
#define ONC_AGREE_ROLL_H

#include "runtime/shm/segment.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

typedef enum {
    ROLL_PENDING,
    ROLL_ALL_ON_DEVICE,
    ROLL_SOME_ON_HOST,
    ROLL_UNREADABLE /* a rank's tally is there, but cannot be read */
} roll_result_t;

/* Starts out zeroed. */
typedef struct {
    bool surveyed, possible, introduced;
    tally_t *tally; /* NULL if there was no room, which counts as host buffers in every call */
    uint64_t serial;
    struct roll_sources *sources;
    uint64_t call; /* the number of the one that this rank is listening in, or 0 */
    int round;
} roll_t;

/* All ranks find the same, from their placement alone. */
bool roll_is_possible(roll_t *roll, ompi_communicator_t *comm);

/* Every rank answers for the same calls. Only the first time sends messages, with that tag. */
void roll_answer(roll_t *roll, ompi_communicator_t *comm, int tag, uint64_t call, bool on_device);

/* For a rank with device buffers. After ROLL_ALL_ON_DEVICE, it must join an agreement. */
roll_result_t roll_test(roll_t *roll, ompi_communicator_t *comm);

void roll_close(roll_t *roll);

#endif
