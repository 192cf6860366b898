#include "collectives/agree/agreement.h"

#include "collectives/agree/detached.h"

_Static_assert(sizeof(proposal_t) <= LARGEST_DETACHED, "a proposal may be thrown away unread");

static const proposal_t on_host = {.flags = PROPOSAL_HOST};

/*
 * The last round may cover some parties twice, which would spoil a sum. So after a round that has
 * reached r parties, `partial_balance` covers exactly parties % r. Beyond the last, that is all.
 */
static void merge_proposals(const exchange_t *exchange, void *records)
{
    proposal_t *heard = records;
    int parties = exchange_parties(exchange);
    int whole = parties / exchange->distance % exchange_radix(exchange);
    uint64_t sum = 0;
    uint64_t partial = 0;
    for (int i = 0; i <= exchange->peers; i++) {
        sum += heard[i].balance;
        partial += i < whole ? heard[i].balance : i == whole ? heard[i].partial_balance : 0;
        proposal_merge(heard, &heard[i]);
    }
    heard->partial_balance = partial;
    heard->balance = exchange->distance * exchange_radix(exchange) > parties ? partial : sum;
}

static bool has_company(const agreement_t *agreement)
{
    return agreement->nodes.member_count > 1;
}

static bool speaks_for_node(const agreement_t *agreement)
{
    return agreement->nodes.self == 0 && agreement->nodes.groups > 1;
}

static exchange_t *between_nodes(agreement_t *agreement)
{
    agreement->among_nodes.comm = agreement->exchange.comm;
    agreement->among_nodes.tag = agreement->exchange.tag;
    agreement->among_nodes.team = &agreement->nodes;
    return &agreement->among_nodes;
}

bool agreement_begin(agreement_t *agreement, const proposal_t *proposal)
{
    if (!agreement->by_node) {
        agreement->stage = AGREEMENT_AMONG_RANKS;
        return exchange_begin(&agreement->exchange, proposal, sizeof *proposal, merge_proposals);
    }
    agreement->stage = AGREEMENT_WITHIN_NODE;
    if (has_company(agreement)) {
        shm_agreement_post(&agreement->shm, proposal);
    } else {
        agreement->result = *proposal;
    }
    return true;
}

/* Host buffers on this node settle the matter, and all its ranks know of them already. */
static status_t test_node(agreement_t *agreement)
{
    proposal_t *result = &agreement->result;
    if (has_company(agreement)) {
        if (!shm_agreement_test(&agreement->shm)) {
            return STATUS_AGAIN;
        }
        *result = agreement->shm.merged;
    }
    if (agreement->nodes.groups == 1 || (result->flags & PROPOSAL_HOST) != 0) {
        if (speaks_for_node(agreement)) {
            exchange_tell(between_nodes(agreement), result, sizeof *result);
        }
        agreement->stage = AGREEMENT_OVER;
    } else if (speaks_for_node(agreement)) {
        agreement->stage = AGREEMENT_AMONG_NODES;
        if (!exchange_begin(between_nodes(agreement), result, sizeof *result, merge_proposals)) {
            return STATUS_FAILED;
        }
    } else {
        agreement->stage = AGREEMENT_AWAITS_VERDICT;
    }
    return STATUS_DONE;
}

static exchange_t *exchange_under_way(agreement_t *agreement)
{
    return agreement->stage == AGREEMENT_AMONG_NODES ? &agreement->among_nodes
                                                     : &agreement->exchange;
}

static void end_exchange(agreement_t *agreement)
{
    if (agreement->stage == AGREEMENT_AMONG_NODES && has_company(agreement)) {
        shm_agreement_give_verdict(&agreement->shm, &agreement->result);
    }
    agreement->stage = AGREEMENT_OVER;
}

status_t agreement_test(agreement_t *agreement)
{
    status_t status =
        agreement->stage == AGREEMENT_WITHIN_NODE ? test_node(agreement) : STATUS_DONE;
    if (status != STATUS_DONE || agreement->stage == AGREEMENT_OVER) {
        return status;
    }
    if (agreement->stage == AGREEMENT_AWAITS_VERDICT) {
        if (!shm_agreement_take_verdict(&agreement->shm, &agreement->result)) {
            return STATUS_AGAIN;
        }
        agreement->stage = AGREEMENT_OVER;
        return STATUS_DONE;
    }
    exchange_t *exchange = exchange_under_way(agreement);
    status = exchange_test(exchange);
    if (status == STATUS_DONE) {
        agreement->result = *(const proposal_t *)exchange_merged(exchange);
        end_exchange(agreement);
    }
    return status;
}

void agreement_pass(agreement_t *agreement)
{
    if (agreement->by_node && has_company(agreement)) {
        shm_agreement_skip(&agreement->shm);
    }
}

void agreement_skip(agreement_t *agreement)
{
    agreement_pass(agreement);
    if (!agreement->by_node) {
        proposal_t own = on_host;
        own.reason = exchange_mismatch(&agreement->exchange);
        exchange_tell(&agreement->exchange, &own, sizeof own);
    } else if (speaks_for_node(agreement)) {
        exchange_tell(between_nodes(agreement), &on_host, sizeof on_host);
    }
}

/* It may have ended since the caller last looked, and its result then stands. */
void agreement_leave(agreement_t *agreement)
{
    if (agreement_test(agreement) != STATUS_AGAIN || agreement->stage == AGREEMENT_WITHIN_NODE) {
        return;
    }
    agreement->result = (proposal_t){.flags = PROPOSAL_DEVICE | PROPOSAL_HOST};
    if (agreement->stage != AGREEMENT_AWAITS_VERDICT) {
        exchange_leave(exchange_under_way(agreement), &on_host, sizeof on_host);
    }
    end_exchange(agreement);
}

void agreement_cancel(agreement_t *agreement)
{
    exchange_close(&agreement->exchange);
    exchange_close(&agreement->among_nodes);
    if (agreement->stage == AGREEMENT_WITHIN_NODE && has_company(agreement)) {
        shm_agreement_retract(&agreement->shm);
    }
    agreement->stage = AGREEMENT_OVER;
}

void agreement_forget_nodes(agreement_t *agreement)
{
    exchange_close(&agreement->among_nodes);
    shm_agreement_close(&agreement->shm);
    team_free(&agreement->nodes);
    agreement->attached = agreement->by_node = false;
}
