/*
 * Merges one proposal from every rank. After a wire-up, the ranks of each node merge theirs in
 * shared memory. If there are several nodes, their first ranks then merge those by messages, and
 * each gives the result to its node. Before a wire-up, all ranks exchange messages.
 */
#ifndef ONC_AGREE_AGREEMENT_H
#define ONC_AGREE_AGREEMENT_H

#include "collectives/agree/exchange.h"
#include "collectives/agree/shm_agreement.h"

typedef enum {
    AGREEMENT_OVER,
    AGREEMENT_AMONG_RANKS,
    AGREEMENT_WITHIN_NODE,
    AGREEMENT_AMONG_NODES,
    AGREEMENT_AWAITS_VERDICT /* of the node's first rank */
} agreement_stage_t;

typedef struct {
    exchange_t exchange, among_nodes;
    team_t nodes; /* a rank without a mailbox is a node of its own */
    shm_agreement_t shm;
    bool attached; /* this rank reaches the mailboxes of its node */
    bool by_node;  /* and knows that all others do */
    agreement_stage_t stage;
    proposal_t result;
} agreement_t;

static inline bool agreement_is_in_memory(const agreement_t *agreement)
{
    return agreement->by_node && agreement->nodes.groups == 1;
}

/* Whether no message to this rank can end the present wait. */
static inline bool agreement_waits_in_memory(const agreement_t *agreement)
{
    return agreement->stage == AGREEMENT_WITHIN_NODE ||
           agreement->stage == AGREEMENT_AWAITS_VERDICT;
}

/* False if out of memory. */
bool agreement_begin(agreement_t *agreement, const proposal_t *proposal);
status_t agreement_test(agreement_t *agreement);

static inline const proposal_t *agreement_result(const agreement_t *agreement)
{
    return &agreement->result;
}

/* Takes part without waiting, for a rank that goes to the host whatever the others propose. */
void agreement_skip(agreement_t *agreement);

/* Tells only this rank's node, for a call that no rank is expected to agree on. */
void agreement_pass(agreement_t *agreement);

/*
 * Ends a wait for other nodes as if some rank had host buffers. It does nothing while the ranks of
 * this node have yet to arrive, since those are sure to answer.
 */
void agreement_leave(agreement_t *agreement);

/* Gives up the agreement under way, if any. */
void agreement_cancel(agreement_t *agreement);

/* Goes back to the state before a wire-up. */
void agreement_forget_nodes(agreement_t *agreement);

#endif
