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
    control_close(&channel->control);
    node_close(&channel->node);
    shm_agreement_close(&channel->agreement.shm);
    team_free(&channel->team);
}

bool channel_never_agrees(const call_t *call, reason_t *why)
{
    if ((patterns[call->kind].neighbors && !call->neighbors_agree) ||
        OMPI_COMM_IS_INTER(call->comm)) {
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

static void tell_of_host_buffers(channel_t *channel)
{
    if (channel_control(channel)->allocated) {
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

static uint64_t admit(channel_t *channel, shape_t shape, bool on_host, reason_t *why)
{
    uint64_t number = ++channel->calls;
    if (channel->last_call != 0 && number > channel->last_call) {
        *why = channel->retirement;
        return 0;
    }
    /* Across GPUs without the peer route these go by messages, which need no agreement. */
    if (shape.neighbors && channel->gpu != NULL && !channel->leader_decides &&
        channel->node.state == NODE_CLOSED) {
        *why = REASON_COMMUNICATOR;
        return 0;
    }
    if (!probes_pick(&channel->probes, number, shape.common_bytes, shape.reduces, &settings) &&
        !shape.persistent && !shape.alone) {
        *why = channel->mismatch != REASON_NONE ? channel->mismatch : REASON_NOT_AGREED;
        return 0;
    }
    exchange_t *exchange = &channel->agreement.exchange;
    /*
     * If a program's sizes differ between ranks, one may tell of a call that another
     * passes over.
     */
    if (!shape.persistent && !channel_agrees_in_memory(channel)) {
        exchange->tag = compat_spare_tag(COMPAT_TAGS_OF_CALLS, (unsigned)number);
    }
    reason_t mismatch = exchange->peers_checked ? exchange->mismatch : exchange_mismatch(exchange);
    if (!on_host && mismatch == REASON_NONE) {
        return number;
    }
    channel->mismatch = mismatch != REASON_NONE ? mismatch : channel->mismatch;
    *why = mismatch != REASON_NONE ? mismatch : REASON_HOST_MEMORY;
    tell_of_host_buffers(channel);
    if (shape.persistent) {
        channel_retire(channel, number, *why);
    }
    return 0;
}

uint64_t channel_admit(channel_t *channel, const call_t *call, bool on_host, reason_t *why)
{
    return channel_never_agrees(call, why) ? 0 : admit(channel, shape_of(call), on_host, why);
}

/* Acts on the notes at the head of the queue, and serves the call that follows them. */
static void serve(channel_t *channel, ticket_t *first)
{
    while (first != NULL && first->serve == NULL) {
        note_t *note = (note_t *)first;
        reason_t unused = REASON_NONE;
        admit(channel, note->shape, true, &unused);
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
        admit(channel, shape_of(call), true, &unused);
        return;
    }
    *note = (note_t){.shape = shape_of(call)};
    if (call_queue_join(&channel->queue, &note->ticket)) {
        serve(channel, &note->ticket);
    }
}

void channel_note_agreement(channel_t *channel, const proposal_t *all)
{
    bool all_on_device = (all->flags & (PROPOSAL_DEVICE | PROPOSAL_HOST)) == PROPOSAL_DEVICE;
    probes_note(&channel->probes, all_on_device, channel_agrees_in_memory(channel));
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
