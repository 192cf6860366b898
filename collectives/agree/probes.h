/*
 * Which calls of a channel the ranks agree on where no roll call is possible, as between nodes. An
 * agreement is then made of messages, which would slow small calls and those on host buffers.
 *
 * - A small call is staged whatever the other ranks hold, and needs no agreement.
 * - Every other reduction has one, so that its route and its bits never depend on earlier calls.
 * - A call that only moves data can go as messages or be staged, which suits any peer. Ranks agree
 *   on it if it is very large, or if a GPU route is likely, and otherwise on some, the probes.
 *
 * All ranks must pick the same calls, also those that never listen. So this depends only on the
 * calls' shapes, and on earlier calls in which all ranks listened.
 */
#ifndef ONC_AGREE_PROBES_H
#define ONC_AGREE_PROBES_H

#include "collectives/call/pattern.h"

#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    uint64_t calls, next; /* the second is the number of the next probe */
} probe_schedule_t;

/* Starts out zeroed. */
typedef struct {
    atomic_bool active; /* all ranks have had device buffers in one call */
    probe_schedule_t even, uneven;
    /* No rank knows whether an uneven call is small. They agree up to this one, by its number. */
    uint64_t last_likely;
} probes_t;

/* Whether ranks agree on this call. Call it for each in turn. */
bool probes_pick(probes_t *probes, kind_t kind, uint64_t common_bytes, bool small);

/* After an agreement in which all ranks had device buffers. */
void probes_note(probes_t *probes, kind_t kind, bool small);

#endif
