/*
 * Which calls of a channel the ranks agree on. An agreement by messages would slow a program that
 * has only host buffers, so until all ranks have had device buffers in one call, they agree only on
 * a few calls, the probes. The others are staged, which suits any peer.
 *
 * All ranks must pick the same calls, also those that never listen. So this depends only on the
 * calls' shapes and on whether all ranks had device buffers, which a rank without them knows too.
 */
#ifndef ONC_AGREE_PROBES_H
#define ONC_AGREE_PROBES_H

#include "collectives/call/settings.h"

#include <stdatomic.h>

/* Starts out zeroed. */
typedef struct {
    atomic_bool active; /* ranks agree on every call */
    unsigned host_streak, patience;
    uint64_t next;            /* the number of the next call that is a probe in any case */
    uint64_t reduction_sizes; /* a bit for each power of two that a reduction has probed */
} probes_t;

/* Whether ranks agree on this call. Call it for each in turn. */
bool probes_pick(probes_t *probes, uint64_t number, uint64_t common_bytes, bool reduces,
                 const settings_t *with);

/* After each call that was picked. `cheap` says that agreement is in shared memory. */
void probes_note(probes_t *probes, bool all_on_device, bool cheap);

#endif
