/*
 * Which calls of a channel the ranks agree on where no roll call is possible, as between nodes. An
 * agreement by messages would slow a program that has only host buffers. So until all ranks have
 * had device buffers in one call, they agree only on some calls, the probes.
 *
 * Every reduction that could take a GPU route is a probe, so that its route, and with it its bits,
 * never depend on earlier calls. Other calls that are passed over go as messages or are staged,
 * which suits any peer.
 *
 * All ranks must pick the same calls, also those that never listen. So this depends only on the
 * calls' shapes and on whether all ranks had device buffers, which a rank without them knows too.
 */
#ifndef ONC_AGREE_PROBES_H
#define ONC_AGREE_PROBES_H

#include "collectives/call/settings.h"

#include <stdatomic.h>

enum {
    /* A blocking reduction that all ranks have agreed to stage is cut into chunks of this size. */
    STAGED_CHUNK_BYTES = 1 << 20
};

/* Starts out zeroed. */
typedef struct {
    atomic_bool active; /* ranks agree on every call */
    unsigned host_streak, streak_limit;
    uint64_t next; /* the number of the next call that is a probe in any case */
} probes_t;

typedef enum {
    PICK_NO,
    PICK_YES,
    /* Picked for its size, which a sender may see as smaller: Open MPI allows roomy receives. */
    PICK_UNLESS_SIZES_DIFFER
} pick_t;

/* Whether a reduction is one that is staged whatever the other ranks hold. */
bool probes_leave_out(uint64_t reduced_bytes);

/* Whether ranks agree on this call. Call it for each in turn. */
pick_t probes_pick(probes_t *probes, uint64_t number, uint64_t common_bytes, bool reduces);

/* After each agreement. `cheap` says that agreement is in shared memory. */
void probes_note(probes_t *probes, bool all_on_device, bool cheap);

#endif
