/* Merges one proposal from every rank: in shared memory if that is open, and else by messages. */
#ifndef ONC_AGREE_AGREEMENT_H
#define ONC_AGREE_AGREEMENT_H

#include "collectives/agree/exchange.h"
#include "collectives/agree/shm_agreement.h"

typedef struct {
    exchange_t exchange;
    shm_agreement_t shm;
} agreement_t;

/* False if out of memory. */
bool agreement_begin(agreement_t *agreement, const proposal_t *proposal);
status_t agreement_test(agreement_t *agreement);
const proposal_t *agreement_result(const agreement_t *agreement);

/* Takes part without waiting, for a rank that goes to the host whatever the others propose. */
void agreement_skip(agreement_t *agreement);

/* Goes to the host likewise, in the midst of an agreement by messages. */
void agreement_leave(agreement_t *agreement);

/* Gives up the agreement under way, if any. */
void agreement_cancel(agreement_t *agreement);

#endif
