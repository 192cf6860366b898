#include "collectives/agree/channel.h"

#include "collectives/agree/notices.h"
#include "compat/coll.h"

#include <stdlib.h>

enum {
    SKIPS_PER_LOOK = 64 /* for notices, by a rank that otherwise never listens */
};

/* All that admission needs to know of a call. */
typedef struct {
    size_t common_bytes;
    bool reduces, neighbors, persistent, alone;
} shape_t;

/* Stands in the queue for a host call that has gone ahead. */
typedef struct {
    ticket_t ticket; /* its `serve` is NULL */
    shape_t shape;
} note_t;

void channel_open(channel_t *channel, ompi_communicator_t *comm, int tag)
{
    *channel = (channel_t){.agreement.exchange = {.comm = comm, .tag = tag}, .notice_tag = tag - 1};
}

void channel_close(channel_t *channel)
{
    exchange_close(&channel->agreement.exchange);
    roll_close(&channel->roll);
    control_close(&channel->control);
    node_close(&channel->node);
    shm_agreement_close(&channel->agreement.shm);
    team_free(&channel->team);
}

bool channel_never_agrees(const call_t *call, reason_t *why)
{
    if ((patterns[call->kind].neighbors && !call->neighbors_agree) ||
        OMPI_COMM_IS_INTER(call->comm) || call->within_window) {
        *why = REASON_COMMUNICATOR;
        return true;
    }
    *why = REASON_SINGLE_INT;
    return call_is_single_int(call) || call_is_empty(call);
}

static shape_t shape_of(const call_t *call)
{
    return (shape_t){call->common_bytes, patterns[call->kind].reduces,
                     patterns[call->kind].neighbors, call->form == FORM_PERSISTENT,
                     ompi_comm_size(call->comm) == 1};
}

static void tell_of_host_buffers(channel_t *channel, roll_call_t roll_call)
{
    if (roll_call == ROLL_CALL_NONE && channel_control(channel)->allocated) {
        control_skip(channel_control(channel));
    }
    if (!channel->leader_decides) {
        agreement_skip(&channel->agreement);
    }
    probes_note(&channel->probes, false, channel_agrees_in_memory(channel));
    /* After a failure nobody answers any more, and unanswered receives would pile up. */
    if (!channel_agrees_in_memory(channel) && ++channel->skips % SKIPS_PER_LOOK == 0) {
        channel_hear_failures(channel);
    }
}

static admission_t refusal(reason_t why)
{
    return (admission_t){.why = why};
}

/* If a program's sizes differ between ranks, one may tell of a call that another passes over. */
static int take_tag_of_call(channel_t *channel)
{
    return channel->agreement.exchange.tag =
               compat_spare_tag(COMPAT_TAGS_OF_CALLS, (unsigned)channel->calls);
}

static admission_t answer_roll_call(channel_t *channel, bool on_host)
{
    int tag = on_host && channel->roll.introduced ? 0 : take_tag_of_call(channel);
    roll_answer(&channel->roll, channel->agreement.exchange.comm, tag, channel->calls, !on_host);
    return on_host ? refusal(REASON_HOST_MEMORY)
                   : (admission_t){.number = channel->calls, .roll_call = ROLL_CALL_IN_MEMORY};
}

static admission_t join_agreement(channel_t *channel, shape_t shape, bool on_host,
                                  admission_t granted)
{
    exchange_t *exchange = &channel->agreement.exchange;
    if (!shape.persistent && !channel_agrees_in_memory(channel)) {
        take_tag_of_call(channel);
    }
    reason_t mismatch = exchange->peers_checked ? exchange->mismatch : exchange_mismatch(exchange);
    if (!on_host && mismatch == REASON_NONE) {
        return granted;
    }
    channel->mismatch = mismatch != REASON_NONE ? mismatch : channel->mismatch;
    reason_t why = mismatch != REASON_NONE ? mismatch : REASON_HOST_MEMORY;
    tell_of_host_buffers(channel, granted.roll_call);
    if (shape.persistent) {
        channel_retire(channel, granted.number, why);
    }
    return refusal(why);
}

static admission_t admit(channel_t *channel, shape_t shape, bool on_host)
{
    admission_t granted = {.number = ++channel->calls};
    if (channel->last_call != 0 && granted.number > channel->last_call) {
        return refusal(channel->retirement);
    }
    /* Across GPUs without the peer route these go by messages, which need no agreement. */
    if (shape.neighbors && channel->gpu != NULL && !channel->leader_decides &&
        channel->node.state == NODE_CLOSED) {
        return refusal(REASON_COMMUNICATOR);
    }
    if (shape.persistent || shape.alone || settings_insist_on_gpu(&settings)) {
        return join_agreement(channel, shape, on_host, granted);
    }
    /* A first call is agreed on in any case, so a program with device buffers alone has no roll
     * call. */
    if (roll_is_possible(&channel->roll, channel->agreement.exchange.comm)) {
        return granted.number == 1 ||
                       atomic_load_explicit(&channel->probes.active, memory_order_relaxed)
                   ? join_agreement(channel, shape, on_host, granted)
                   : answer_roll_call(channel, on_host);
    }
    granted.small = shape.reduces && probes_leave_out(shape.common_bytes, &settings);
    pick_t pick =
        probes_pick(&channel->probes, granted.number, shape.common_bytes, shape.reduces, &settings);
    if (pick == PICK_NO) {
        reason_t why = granted.small ? REASON_SMALL : REASON_NOT_AGREED;
        return refusal(channel->mismatch != REASON_NONE ? channel->mismatch : why);
    }
    granted.roll_call = pick == PICK_YES ? ROLL_CALL_NONE : ROLL_CALL_BY_MESSAGES;
    return join_agreement(channel, shape, on_host, granted);
}

admission_t channel_admit(channel_t *channel, const call_t *call, bool on_host)
{
    reason_t why = REASON_NONE;
    return channel_never_agrees(call, &why) ? refusal(why)
                                            : admit(channel, shape_of(call), on_host);
}

/* Acts on the notes at the head of the queue, and serves the call that follows them. */
static void serve(channel_t *channel, ticket_t *first)
{
    while (first != NULL && first->serve == NULL) {
        note_t *note = (note_t *)first;
        admit(channel, note->shape, true);
        first = call_queue_leave(&channel->queue);
        free(note);
    }
    if (first != NULL) {
        first->serve(first);
    }
}

void channel_release(channel_t *channel)
{
    serve(channel, call_queue_leave(&channel->queue));
}

void channel_skip(channel_t *channel, const call_t *call)
{
    reason_t unused = REASON_NONE;
    if (channel_never_agrees(call, &unused)) {
        return;
    }
    note_t *note = NULL;
    while (!call_queue_is_empty(&channel->queue) && (note = malloc(sizeof *note)) == NULL) {
        opal_progress();
    }
    if (note == NULL) {
        admit(channel, shape_of(call), true);
        return;
    }
    *note = (note_t){.shape = shape_of(call)};
    if (call_queue_join(&channel->queue, &note->ticket)) {
        serve(channel, &note->ticket);
    }
}

void channel_note_agreement(channel_t *channel, const proposal_t *all)
{
    probes_note(&channel->probes, proposal_is_all_on_device(all),
                channel_agrees_in_memory(channel));
    if (all->reason == REASON_NO_PLUGIN || all->reason == REASON_SETTINGS_DIFFER) {
        channel->mismatch = all->reason;
    }
}

void channel_retire(channel_t *channel, uint64_t last_call, reason_t reason)
{
    /* Ranks give up at different times, so some of their messages are never received. */
    if (reason == REASON_BROKEN && !channel->failed) {
        channel->failed = true;
        compat_retire_communicator_id(channel->agreement.exchange.comm);
    }
    if (channel->last_call == 0 || last_call < channel->last_call) {
        channel->last_call = last_call;
        channel->retirement = reason;
    }
}

static void take_notice(channel_t *channel, notice_t notice)
{
    if (notice.gpu_lost != 0) {
        channel->gpu_lost = true;
    }
    channel_retire(channel, notice.call, REASON_BROKEN);
}

void channel_announce_failure(channel_t *channel, uint64_t call, bool gpu_lost)
{
    const exchange_t *exchange = &channel->agreement.exchange;
    notice_t notice = {call, gpu_lost};
    notice_send(notice, exchange->comm, channel->notice_tag);
    take_notice(channel, notice);
}

void channel_hear_failures(channel_t *channel)
{
    const exchange_t *exchange = &channel->agreement.exchange;
    notice_t notice;
    if (notice_receive(&notice, exchange->comm, channel->notice_tag)) {
        take_notice(channel, notice);
    }
}
