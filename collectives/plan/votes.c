/* Hearing from all ranks: in the booth where that is open, and otherwise by messages. */
#include "collectives/plan/steps.h"

static void merge_ballots(void *into, const void *other)
{
    ballot_merge(into, other);
}

static bool step_exchange(operation_t *op)
{
    exchange_status_t status = exchange_advance(&op->channel->exchange);
    if (status == EXCHANGE_FAILED) {
        return fail(op, "Agreeing with the other ranks", "a message could not be delivered");
    }
    return status == EXCHANGE_DONE && go_to(op, op->run.after_wait);
}

bool begin_exchange(operation_t *op, const void *record, size_t bytes, merge_fn merge, step_fn then)
{
    if (!exchange_begin(&op->channel->exchange, record, bytes, merge)) {
        return fail(op, "Agreeing with the other ranks", "out of host memory");
    }
    op->run.after_wait = then;
    return go_to(op, step_exchange);
}

static bool step_count_in_booth(operation_t *op)
{
    return booth_count(&op->channel->booth) ? go_to(op, op->run.after_wait) : await_board(op);
}

bool begin_vote(operation_t *op, const ballot_t *ballot, step_fn then)
{
    if (!op->channel->booth.open) {
        return begin_exchange(op, ballot, sizeof *ballot, merge_ballots, then);
    }
    booth_cast(&op->channel->booth, ballot);
    op->run.after_wait = then;
    return go_to(op, step_count_in_booth);
}

bool await_all_ranks(operation_t *op, step_fn then)
{
    const ballot_t blank = {0};
    return begin_vote(op, &blank, then);
}

const ballot_t *vote_result(const operation_t *op)
{
    const channel_t *channel = op->channel;
    return channel->booth.open ? &channel->booth.merged : exchange_merged(&channel->exchange);
}

void give_up_vote(operation_t *op)
{
    exchange_close(&op->channel->exchange);
    booth_retract(&op->channel->booth);
}
