/* Who sends what to whom, for each kind of collective. */
#ifndef ONC_CALL_PATTERN_H
#define ONC_CALL_PATTERN_H

#include "collectives/call/vocabulary.h"

#include <stdbool.h>

typedef struct {
    const char *name;
    bool reduces;
    bool from_root, to_root;
    bool sends_each;    /* the send buffer has a block for each rank, not one for all */
    bool receives_each; /* the receive buffer has a block from each rank */
    bool scatters_result;
    bool scans;
    bool uneven; /* no rank can tell the others' sizes from its own arguments */
    bool neighbors;
} pattern_t;

extern const pattern_t patterns[KIND_COUNT];

/* Whether what a rank sends is the same for all who get it, and there may be several. */
static inline bool pattern_broadcasts(const pattern_t *pattern)
{
    return !pattern->sends_each && !pattern->to_root;
}

static inline bool pattern_connects(const pattern_t *pattern, int root, int from, int to)
{
    return (!pattern->from_root || from == root) && (!pattern->to_root || to == root);
}

#endif
