/* While a collective waits: looks for failures here and elsewhere, and minds the time limits. */
#include "collectives/core/clock.h"
#include "collectives/core/messages.h"
#include "collectives/plan/steps.h"

#include <limits.h>
#include <sched.h>

static const uint64_t check_interval = 5 * MILLISECOND;

static bool list_missing_members(const channel_t *channel, FILE *text)
{
    int listed = 0;
    for (int i = 0; channel->board.complete && i < channel->board.count; i++) {
        if (!board_has_arrived(&channel->board, i)) {
            (void)fprintf(text, listed++ == 0 ? "rank %d" : ", rank %d", channel->team.members[i]);
        }
    }
    return listed > 0;
}

static bool list_missing_voters(const booth_t *booth, FILE *text)
{
    int listed = 0;
    for (int rank = 0; booth_is_waiting(booth) && rank < booth->size; rank++) {
        if (!booth_has_cast(booth, rank)) {
            (void)fprintf(text, listed++ == 0 ? "rank %d" : ", rank %d", rank);
        }
    }
    return listed > 0;
}

/* A round of an exchange hears of a range of ranks at once, so it can tell no more than that. */
static bool list_unheard_ranks(const exchange_t *exchange, FILE *text)
{
    if (exchange->receive == NULL) {
        return false;
    }
    int size = ompi_comm_size(exchange->comm);
    int first = ompi_comm_rank(exchange->comm) + exchange->distance;
    if (exchange->distance == 1) {
        (void)fprintf(text, "rank %d", first % size);
    } else {
        (void)fprintf(text, "one or more of the %d ranks from rank %d on", exchange->distance,
                      first % size);
    }
    return true;
}

/* Returns true if this rank is one that should tell: others know the same, or less. */
static bool describe_wait(const operation_t *op, char *description, size_t size)
{
    const channel_t *channel = op->channel;
    FILE *text = fmemopen(description, size, "w");
    if (text == NULL) {
        return false;
    }
    bool tells = false;
    if (list_missing_members(channel, text)) {
        int first_present = 0;
        while (!board_has_arrived(&channel->board, first_present)) {
            first_present++;
        }
        tells = first_present == channel->board.self;
        (void)fputs(" not arrived", text);
    } else if (!op->run.voted && list_missing_voters(&channel->booth, text)) {
        tells = true;
        for (int rank = 0; rank < ompi_comm_rank(op->call.comm); rank++) {
            tells &= !booth_has_cast(&channel->booth, rank);
        }
        (void)fputs(" not arrived", text);
    } else if (!op->run.voted && list_unheard_ranks(&channel->exchange, text)) {
        tells = channel->exchange.distance == 1;
        (void)fputs(" not arrived", text);
    } else {
        tells = ompi_comm_rank(op->call.comm) == 0;
        (void)fputs("a GPU is busy, or a rank is making no MPI calls", text);
    }
    (void)fclose(text);
    return tells;
}

static bool has_passed(const operation_t *op, uint64_t now, int seconds)
{
    return seconds > 0 && now - op->run.waiting_since >= (uint64_t)seconds * SECOND;
}

static bool mind_time_limits(operation_t *op, uint64_t now)
{
    static atomic_bool warned;
    char description[512] = "";
    if (has_passed(op, now, settings.fail_after) && !op->run.pledged) {
        describe_wait(op, description, sizeof description);
        return fail(op, "Waiting longer than coll_nccl_fail_after", description);
    }
    if (has_passed(op, now, settings.warn_after) && !warned &&
        describe_wait(op, description, sizeof description) && !atomic_exchange(&warned, true)) {
        say("long wait", kind_name(op->call.kind), communicator_name(op), settings.warn_after,
            ompi_comm_rank(op->call.comm), description);
    }
    return false;
}

static bool look_for_gpu_failure(operation_t *op)
{
    return fail_on_kernel(op) ||
           (op->run.route == ROUTE_NCCL && op->run.job == NULL && fail_on_nccl(op));
}

/* NCCL's network thread, and ours, get the cores that this rank is bound to and no others. */
static bool has_cores_to_spare(void)
{
    static atomic_int cores;
    cpu_set_t allowed;
    if (cores == 0) {
        cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : INT_MAX;
    }
    return cores > 2;
}

bool watch(operation_t *op)
{
    if (op->run.route == ROUTE_NCCL && !has_cores_to_spare()) {
        sched_yield();
    }
    uint64_t now = clock_now();
    if (op->run.waiting_since == 0) {
        op->run.waiting_since = now;
        op->run.next_check = now + check_interval;
    }
    if (now < op->run.next_check) {
        return false;
    }
    op->run.next_check = now + check_interval;
    channel_hear_failures(op->channel);
    uint64_t last_call = op->channel->last_call;
    if (last_call != 0 && last_call <= op->run.number) {
        return last_call == op->run.number ? abandon(op) : withdraw(op);
    }
    return (op->run.launched && look_for_gpu_failure(op)) ||
           (op->buffers.on_device && mind_time_limits(op, now));
}
