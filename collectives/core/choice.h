/* Route choice. Pure, so that ranks with the same merged ballot choose alike. */
#ifndef ONC_CORE_CHOICE_H
#define ONC_CORE_CHOICE_H

#include "collectives/core/ballot.h"
#include "collectives/core/settings.h"
#include "collectives/core/vocabulary.h"
#include "collectives/kernels/reductions.h"

typedef enum {
    FAULT_NONE,
    FAULT_COLLECTIVE,
    FAULT_ROOT,
    FAULT_OP,
    FAULT_SIZE,
    FAULT_RANGE
} fault_t;

typedef struct {
    fault_t fault; /* the caller's; if there is one, the rest means nothing */
    bool regroup;  /* ranks must first learn who is on which GPU, and then choose again */
    route_t route;
    reason_t reason;
} choice_t;

/* What ranks must pass alike, with the most telling difference in the highest bits. */
uint64_t signature_of(kind_t kind, int root, reduction_t reduction);
kind_t signature_kind(uint64_t signature);
int signature_root(uint64_t signature);

/* `gpus` is the number that the communicator's ranks are on record as using. */
choice_t choose(const ballot_t *all, int gpus, const settings_t *with);

/* Whether ranks that have seen no device buffers lately look for them in this call. */
bool is_probe(uint64_t call_number, uint64_t common_bytes, const settings_t *with);

#endif
