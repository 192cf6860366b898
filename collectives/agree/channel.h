/*
 * A channel is a sequence of collectives that all ranks start in the same order. A communicator has
 * one, and so has each persistent request, since those may be started in any order.
 *
 * A rank with host buffers knows that the call will run on the host. It tells the others so and
 * never listens, that is, waits for their proposals. tests/model/ has a model of the protocol.
 */
#ifndef ONC_AGREE_CHANNEL_H
#define ONC_AGREE_CHANNEL_H

#include "collectives/agree/agreement.h"
#include "collectives/agree/assertion.h"
#include "collectives/agree/call_queue.h"
#include "collectives/agree/control_block.h"
#include "collectives/agree/crossover.h"
#include "collectives/agree/decision.h"
#include "collectives/agree/node.h"
#include "collectives/agree/probes.h"
#include "collectives/agree/roll.h"
#include "collectives/agree/team.h"
#include "collectives/call/call.h"
#include "collectives/call/settings.h"

typedef struct {
    call_queue_t queue;
    atomic_bool gpu_lost; /* on some rank, which could not stage either, so device calls fail */

    /* The rest belongs to the first call in the queue, or to a new one if the queue is empty. */
    agreement_t agreement;
    int notice_tag;
    bool failed;
    uint64_t calls;
    unsigned skips;
    probes_t probes;
    roll_t roll;
    spread_t spread; /* unknown where there is a roll call, and while calls are tiny */
    assertion_t assertion;
    reason_t mismatch; /* a lack of the plug-in or other settings, as reported by some rank */

    /* Calls after `last_call`, if that is set, are staged without agreement. */
    uint64_t last_call;
    reason_t retirement;

    /* Set by wire-up. */
    onc_gpu_t *gpu; /* NULL until then */
    team_t team;
    control_t control; /* of the ranks on this GPU */
    node_group_t node;
    uint64_t id;
    bool leader_decides;   /* all ranks share a control block, which then carries the agreement */
    unsigned route_memory; /* starts as 0; what the team's route remembers between calls */
} channel_t;

/* The control block in which a call begins. */
static inline control_t *channel_control(channel_t *channel)
{
    return channel->node.state == NODE_OPEN ? &channel->node.control : &channel->control;
}

static inline bool channel_agrees_in_memory(const channel_t *channel)
{
    return channel->leader_decides || agreement_is_in_memory(&channel->agreement);
}

/* Takes `tag` and the one below it. A communicator's calls get tags of their own besides. */
void channel_open(channel_t *channel, ompi_communicator_t *comm, int tag);
void channel_close(channel_t *channel);

/* REASON_NONE for most calls. The others never agree, because ranks may not make them alike. */
reason_t channel_why_uncounted(const call_t *call);

/*
 * Counts a call in which this rank has host buffers, and tells the others if they are listening. It
 * never waits: behind calls that are under way, it queues a placeholder for the last of them to act
 * on.
 */
void channel_skip(channel_t *channel, const call_t *call);

/* Removes the first call from the queue, and serves the next. */
void channel_release(channel_t *channel);

/* The functions from here on are for the first call in the queue. */

typedef struct {
    uint64_t number; /* of the call, if this rank is to listen; otherwise 0 */
    reason_t why;    /* the reason to give for staging, if it is not */
    bool roll_call;  /* must show that all ranks have device buffers, before they propose */
    /* The rest is for a channel that has no roll call. */
    bool small;           /* it is staged whatever the other ranks hold */
    uint64_t least_bytes; /* an uneven call is found to be small if no block is this long */
    bool may_be_alone;    /* a rank that gave a smaller size may have gone on without agreeing */
} admission_t;

/* Counts the call. */
admission_t channel_admit(channel_t *channel, const call_t *call, bool on_host);

/* Takes note of what ranks have proposed in a call that was admitted. */
void channel_note_agreement(channel_t *channel, kind_t kind, const proposal_t *all,
                            decision_t decision);

/* Ends agreement on the channel: calls after `last_call` are staged for that reason. */
void channel_retire(channel_t *channel, uint64_t last_call, reason_t reason);

/* Tells all other ranks that this call has failed here; channel_hear_failures retires theirs. */
void channel_announce_failure(channel_t *channel, uint64_t call, bool gpu_lost);
void channel_hear_failures(channel_t *channel);

/* wireup.c */

/* Forgets the old team and starts the channel's exchange. False if out of memory. */
bool wireup_begin(channel_t *channel, onc_gpu_t *gpu);

/* After the exchange, builds the team and attaches its control block. False if out of memory. */
bool wireup_finish(channel_t *channel, onc_gpu_t *gpu);

/* Follows wireup_finish. Shared-memory agreement is attached if it is wanted and possible. */
void wireup_attach_agreement(channel_t *channel, bool wanted);

/* absentees.c */

/*
 * `agreed` says that all ranks have been heard from once in this call. Returns true if this rank
 * should be the one to tell the user, since the others know the same or less.
 */
bool describe_absentees(const channel_t *channel, bool agreed, char *description, size_t size);

#endif
