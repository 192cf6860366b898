/*
 * Agreement through shared memory, among a communicator's ranks on one node, which are numbered
 * from 0 here. Each posts its proposal in a mailbox in its own segment and reads all the others',
 * which is several times quicker than rounds of messages.
 */
#ifndef ONC_AGREE_SHM_AGREEMENT_H
#define ONC_AGREE_SHM_AGREEMENT_H

#include "collectives/agree/proposal.h"
#include "runtime/shm/segment.h"

typedef struct {
    struct mailbox *own;        /* NULL if none could be allocated */
    struct mailbox **mailboxes; /* by rank */
    int unit, size, heard; /* `heard` counts the lowest ranks, whose proposals are in `merged` */
    uint64_t rounds, posts;
    proposal_t merged;
} shm_agreement_t;

/* On a zeroed struct, for `size` ranks. Returns what the others need to reach it, or -1. */
int shm_agreement_allocate(shm_agreement_t *agreement, int size);

/*
 * For each rank in turn, this one included, once all are known to have a mailbox on this node.
 * False if that one cannot be reached.
 */
bool shm_agreement_attach(shm_agreement_t *agreement, int rank, const segment_name_t *segment,
                          int unit);

void shm_agreement_close(shm_agreement_t *agreement);

void shm_agreement_post(shm_agreement_t *agreement, const proposal_t *proposal);

/* Passes a round without posting or waiting. The others take that for PROPOSAL_HOST. */
void shm_agreement_skip(shm_agreement_t *agreement);

/* Whether that rank has posted in this round, or has skipped it. */
bool shm_agreement_has_posted(const shm_agreement_t *agreement, int rank);

/* True once all ranks have posted, and `merged` is complete. */
bool shm_agreement_test(shm_agreement_t *agreement);

/* What rank 0 has then learnt from other nodes. The second is false until it is there. */
void shm_agreement_give_verdict(shm_agreement_t *agreement, const proposal_t *verdict);
bool shm_agreement_take_verdict(const shm_agreement_t *agreement, proposal_t *verdict);

/* Takes back a proposal that is still waiting, so that a late rank does not act on it. */
void shm_agreement_retract(shm_agreement_t *agreement);

#endif
