/*
 * A sequence of collectives that all ranks start in the same order. A communicator has one, and so
 * has each persistent request, since those may be started in any order.
 */
#ifndef ONC_PLAN_CHANNEL_H
#define ONC_PLAN_CHANNEL_H

#include "collectives/core/call.h"
#include "collectives/core/exchange.h"
#include "collectives/shared/board.h"
#include "collectives/shared/booth.h"

typedef struct {
    exchange_t exchange;
    int notice_tag;

    /* Collectives use the rest one at a time, in the order of their tickets. */
    _Atomic uint64_t tickets, served;
    uint64_t calls;

    /* While no device buffers have been seen lately, ranks agree only on a few calls. */
    atomic_bool active;
    unsigned host_streak, patience;

    /* Calls after `last_call`, if that is set, are staged without agreement. */
    uint64_t last_call;
    reason_t retirement;
    bool gpu_lost; /* on some rank, which could not stage either, so those calls fail */

    onc_gpu_t *gpu; /* NULL until the team is known */
    team_t team;
    board_t board;
    booth_t booth;
    uint64_t id;
    bool has_partials, nccl_failed;
    bool on_one_gpu; /* so that the board alone carries the agreement */
} channel_t;

/* Takes `tag` and the one below it. */
void channel_open(channel_t *channel, ompi_communicator_t *comm, int tag);
void channel_close(channel_t *channel);

static inline bool channel_is_idle(const channel_t *channel)
{
    return channel->served == channel->tickets;
}

/*
 * Counts the call, and returns true, if it can go to the host without hearing from other ranks.
 * `why` is then the reason to give if it has device buffers.
 */
bool channel_admit_alone(channel_t *channel, const call_t *call, bool host_memory, reason_t *why);

/* The reductions of one element with which Open MPI picks the id of a new communicator. */
static inline bool reduces_as_open_mpi_does(const ompi_datatype_t *type, const ompi_op_t *op)
{
    return type == MPI_INT && (op == MPI_MAX || op == MPI_MIN);
}

/* Such calls are not counted, because ranks may not make them alike. */
bool channel_never_agrees(const call_t *call, reason_t *why);

void channel_note_agreement(channel_t *channel, bool saw_device_memory);
void channel_retire(channel_t *channel, uint64_t last_call, reason_t reason);

/* Tells all other ranks that this call has failed here; channel_hear_failures retires theirs. */
void channel_announce_failure(channel_t *channel, uint64_t call, bool gpu_lost);
void channel_hear_failures(channel_t *channel);

#endif
