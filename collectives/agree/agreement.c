#include "collectives/agree/agreement.h"

#include "collectives/agree/strays.h"

static void merge_proposals(void *into, const void *other)
{
    proposal_merge(into, other);
}

bool agreement_begin(agreement_t *agreement, const proposal_t *proposal)
{
    if (!agreement->shm.open) {
        return exchange_begin(&agreement->exchange, proposal, sizeof *proposal, merge_proposals);
    }
    shm_agreement_post(&agreement->shm, proposal);
    return true;
}

status_t agreement_test(agreement_t *agreement)
{
    if (!agreement->shm.open) {
        return exchange_test(&agreement->exchange);
    }
    return shm_agreement_test(&agreement->shm) ? STATUS_DONE : STATUS_AGAIN;
}

const proposal_t *agreement_result(const agreement_t *agreement)
{
    return agreement->shm.open ? &agreement->shm.merged : exchange_merged(&agreement->exchange);
}

_Static_assert(sizeof(proposal_t) <= LARGEST_STRAY, "a proposal may be thrown away unread");

void agreement_skip(agreement_t *agreement)
{
    if (agreement->shm.open) {
        shm_agreement_skip(&agreement->shm);
        return;
    }
    proposal_t host = {.flags = PROPOSAL_HOST, .reason = exchange_mismatch(&agreement->exchange)};
    exchange_tell(&agreement->exchange, &host, sizeof host);
}

void agreement_cancel(agreement_t *agreement)
{
    exchange_close(&agreement->exchange);
    shm_agreement_retract(&agreement->shm);
}
