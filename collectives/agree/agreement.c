#include "collectives/agree/agreement.h"

#include "collectives/agree/detached.h"

/*
 * Unless the size is a power of two, the last round covers some ranks twice, which would spoil a
 * sum. So after the round at distance d, `partial_balance` covers exactly size % 2d ranks, and
 * after the last round that is all of them.
 */
static void merge_proposals(const exchange_t *exchange, void *into, const void *other)
{
    proposal_t *own = into;
    const proposal_t *theirs = other;
    int size = ompi_comm_size(exchange->comm);
    proposal_merge(own, theirs);
    if ((size & exchange->distance) != 0) {
        own->partial_balance = own->balance + theirs->partial_balance;
    }
    own->balance =
        2 * exchange->distance > size ? own->partial_balance : own->balance + theirs->balance;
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

_Static_assert(sizeof(proposal_t) <= LARGEST_DETACHED, "a proposal may be thrown away unread");

void agreement_skip(agreement_t *agreement)
{
    if (agreement->shm.open) {
        shm_agreement_skip(&agreement->shm);
        return;
    }
    proposal_t host = {.flags = PROPOSAL_HOST, .reason = exchange_mismatch(&agreement->exchange)};
    exchange_tell(&agreement->exchange, &host, sizeof host);
}

void agreement_leave(agreement_t *agreement)
{
    const proposal_t host = {.flags = PROPOSAL_HOST};
    exchange_leave(&agreement->exchange, &host, sizeof host);
}

void agreement_cancel(agreement_t *agreement)
{
    exchange_close(&agreement->exchange);
    shm_agreement_retract(&agreement->shm);
}
