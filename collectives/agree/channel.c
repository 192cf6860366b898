#include "collectives/agree/channel.h"

#include "collectives/agree/detached.h"
#include "collectives/agree/peers.h"
#include "compat/coll.h"

#include "ompi/mca/pml/pml.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SURELY_SMALL = 8 << 10,
    SKIPS_PER_CHECK = 64 /* host calls between checks for notices of failure */
};

/* All that admission needs to know of a call. */
typedef struct {
    size_t common_bytes;
    kind_t kind;
    bool persistent, alone;
} call_summary_t;

/* Stands in the queue for a host call that has gone ahead. */
typedef struct {
    ticket_t ticket; /* its `serve` is NULL */
    call_summary_t summary;
} placeholder_t;

/* How a rank tells the others that a call has failed, so that none waits for it. */
typedef struct {
    uint64_t call;     /* its number on the channel */
    uint64_t gpu_lost; /* not 0 if the rank's context is unusable */
} notice_t;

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
    agreement_forget_nodes(&channel->agreement);
    assertion_end(&channel->assertion);
    team_free(&channel->team);
}

reason_t channel_why_uncounted(const call_t *call)
{
    if ((patterns[call->kind].neighbors && !call->neighbors_agree) ||
        OMPI_COMM_IS_INTER(call->comm) || call->within_window) {
        return REASON_COMMUNICATOR;
    }
    return call_is_single_int(call) || call_is_empty(call) ? REASON_SINGLE_INT : REASON_NONE;
}

static call_summary_t summarize(const call_t *call)
{
    return (call_summary_t){call->common_bytes, call->kind, call->form == FORM_PERSISTENT,
                            ompi_comm_size(call->comm) == 1};
}

static void stay_away(channel_t *channel, void (*from_agreement)(agreement_t *agreement))
{
    if (channel_control(channel)->allocated) {
        control_skip(channel_control(channel));
    }
    if (!channel->leader_decides) {
        from_agreement(&channel->agreement);
    }
}

static void tell_of_host_buffers(channel_t *channel)
{
    stay_away(channel, agreement_skip);
    /* After a failure nobody answers any more, and unanswered receives would pile up. */
    if (!channel_agrees_in_memory(channel) && ++channel->skips % SKIPS_PER_CHECK == 0) {
        channel_hear_failures(channel);
    }
}

static admission_t refusal(reason_t why)
{
    return (admission_t){.why = why};
}

/*
 * Each call has its own tag. Ranks whose sizes differ may disagree on whether a call is a probe,
 * and a message that nobody receives must not match a later call.
 */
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
                   : (admission_t){.number = channel->calls, .roll_call = true};
}

static admission_t join_agreement(channel_t *channel, call_summary_t summary, bool on_host,
                                  admission_t granted)
{
    exchange_t *exchange = &channel->agreement.exchange;
    if (!summary.persistent && !channel_agrees_in_memory(channel)) {
        take_tag_of_call(channel);
    }
    reason_t mismatch = exchange->peers_checked ? exchange->mismatch : exchange_mismatch(exchange);
    if (!on_host && mismatch == REASON_NONE) {
        return granted;
    }
    channel->mismatch = mismatch != REASON_NONE ? mismatch : channel->mismatch;
    reason_t why = mismatch != REASON_NONE ? mismatch : REASON_HOST_MEMORY;
    tell_of_host_buffers(channel);
    if (summary.persistent) {
        channel_retire(channel, granted.number, why);
    }
    return refusal(why);
}

static uint64_t least_bytes(const channel_t *channel, kind_t kind)
{
    return crossover_bytes(kind, ompi_comm_size(channel->agreement.exchange.comm), channel->spread,
                           channel->team.largest_group > 1);
}

static bool is_small(const channel_t *channel, kind_t kind, size_t common_bytes)
{
    int blocks = kind == KIND_ALLGATHERV ? ompi_comm_size(channel->agreement.exchange.comm) : 1;
    return !patterns[kind].uneven && common_bytes / (size_t)blocks < least_bytes(channel, kind);
}

/* A persistent request is alike in all its starts, so it agrees on all or on none. */
static admission_t admit_between_nodes(channel_t *channel, call_summary_t summary, bool on_host)
{
    const pattern_t *pattern = &patterns[summary.kind];
    /* Looking ranks up can be slow, and the usual small call is small wherever they are. */
    if (channel->spread == SPREAD_UNKNOWN &&
        (pattern->uneven || summary.common_bytes >= MIN(settings.nccl_min_bytes, SURELY_SMALL))) {
        channel->spread = peers_spread(channel->agreement.exchange.comm);
    }
    admission_t granted = {.number = channel->calls,
                           .small = is_small(channel, summary.kind, summary.common_bytes),
                           .least_bytes = pattern->uneven && !pattern->neighbors
                                              ? least_bytes(channel, summary.kind)
                                              : 0,
                           .may_be_alone = !pattern->uneven && !pattern->reduces};
    if (summary.persistent
            ? !granted.small || settings.fail_after > 0
            : probes_pick(&channel->probes, summary.kind, summary.common_bytes, granted.small)) {
        return join_agreement(channel, summary, on_host, granted);
    }
    /* A rank of this node that has given more room than it gets may be waiting to hear. */
    stay_away(channel, agreement_pass);
    return refusal(granted.small                      ? REASON_SMALL
                   : channel->mismatch != REASON_NONE ? channel->mismatch
                                                      : REASON_NOT_AGREED);
}

static admission_t admit(channel_t *channel, call_summary_t summary, bool on_host)
{
    admission_t granted = {.number = ++channel->calls};
    if (channel->last_call != 0 && granted.number > channel->last_call) {
        return refusal(channel->retirement);
    }
    /* Across GPUs without the peer route these go by messages, which need no agreement. */
    if (patterns[summary.kind].neighbors && channel->gpu != NULL && !channel->leader_decides &&
        channel->node.state == NODE_CLOSED) {
        return refusal(REASON_COMMUNICATOR);
    }
    if (summary.alone || settings_insist_on_gpu(&settings)) {
        return join_agreement(channel, summary, on_host, granted);
    }
    if (!roll_is_possible(&channel->roll, channel->agreement.exchange.comm)) {
        return admit_between_nodes(channel, summary, on_host);
    }
    /* The first call always agrees, so a program with only device buffers has no roll call. */
    return granted.number == 1 || summary.persistent ||
                   atomic_load_explicit(&channel->probes.active, memory_order_relaxed)
               ? join_agreement(channel, summary, on_host, granted)
               : answer_roll_call(channel, on_host);
}

admission_t channel_admit(channel_t *channel, const call_t *call, bool on_host)
{
    reason_t why = channel_why_uncounted(call);
    return why != REASON_NONE ? refusal(why) : admit(channel, summarize(call), on_host);
}

/* Acts on the placeholders at the head of the queue, and serves the call that follows them. */
static void serve(channel_t *channel, ticket_t *first)
{
    while (first != NULL && first->serve == NULL) {
        placeholder_t *placeholder = (placeholder_t *)first;
        admit(channel, placeholder->summary, true);
        first = call_queue_leave(&channel->queue);
        free(placeholder);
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
    if (channel_why_uncounted(call) != REASON_NONE) {
        return;
    }
    placeholder_t *placeholder = NULL;
    while (!call_queue_is_empty(&channel->queue) &&
           (placeholder = malloc(sizeof *placeholder)) == NULL) {
        opal_progress();
    }
    if (placeholder == NULL) {
        admit(channel, summarize(call), true);
        return;
    }
    *placeholder = (placeholder_t){.summary = summarize(call)};
    if (call_queue_join(&channel->queue, &placeholder->ticket)) {
        serve(channel, &placeholder->ticket);
    }
}

/* Between nodes, a rank may leave an agreement early if it sends all to the host anyway. */
void channel_note_agreement(channel_t *channel, kind_t kind, const proposal_t *all,
                            decision_t decision)
{
    if (proposal_is_all_on_device(all) &&
        (channel->roll.possible || decision.action != ACTION_HOST)) {
        probes_note(&channel->probes, kind, decision.action != ACTION_GPU);
    }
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
    ompi_communicator_t *comm = channel->agreement.exchange.comm;
    notice_t notice = {call, gpu_lost};
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        if (rank != ompi_comm_rank(comm) && peer_mismatch(comm, rank) == REASON_NONE) {
            detached_send(&notice, sizeof notice, rank, channel->notice_tag, comm);
        }
    }
    take_notice(channel, notice);
}

void channel_hear_failures(channel_t *channel)
{
    ompi_communicator_t *comm = channel->agreement.exchange.comm;
    int tag = channel->notice_tag;
    int found = 0;
    ompi_status_public_t status;
    notice_t notice;
    if (MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, tag, comm, &found, &status)) == OMPI_SUCCESS &&
        found != 0 &&
        MCA_PML_CALL(recv(&notice, sizeof notice, MPI_BYTE, status.MPI_SOURCE, tag, comm,
                          &status)) == OMPI_SUCCESS) {
        take_notice(channel, notice);
    }
}
