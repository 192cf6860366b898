/* What follows from the merged proposal. It depends on nothing else, so all ranks decide alike. */
#ifndef ONC_AGREE_DECISION_H
#define ONC_AGREE_DECISION_H

#include "collectives/agree/proposal.h"
#include "collectives/call/settings.h"
#include "runtime/kernels/reductions.h"

/* Mistakes of the application's. */
typedef enum {
    FAULT_NONE,
    FAULT_COLLECTIVE,
    FAULT_ROOT,
    FAULT_OP,
    FAULT_SIZE,
    FAULT_RANGE
} fault_t;

typedef enum {
    ACTION_GPU,     /* take a GPU route */
    ACTION_HOST,    /* run in the modules below, staging any device buffers */
    ACTION_WIRE_UP, /* learn which rank is on which GPU, and then propose again */
    ACTION_REJECT   /* return an error */
} action_t;

typedef struct {
    action_t action;
    reason_t reason; /* for ACTION_HOST */
    fault_t fault;   /* for ACTION_REJECT */
} decision_t;

/* Whether a GPU route could run the call, even if staging is quicker. */
static inline bool decision_suits_gpu(decision_t decision)
{
    return decision.action == ACTION_GPU || decision.reason == REASON_SMALL ||
           decision.reason == REASON_NEW_BUFFER;
}

/* What ranks must pass alike, with the most telling difference in the highest bits. */
uint64_t signature_of(kind_t kind, int root, reduction_t reduction);
kind_t signature_kind(uint64_t signature);
int signature_root(uint64_t signature);

decision_t decide(const proposal_t *all);

/* A reduction of up to this many bytes on managed memory counts as unexportable on every route. */
enum {
    TINY_MANAGED_BYTES = 256
};

/* The size of block below which staging is quicker for the kinds of memory that it names. */
size_t least_through_scratch(const proposal_t *proposal, const settings_t *with);

#endif
