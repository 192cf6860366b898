/* When the modules below get a call's device buffers as they are, and not copies on the host. */
#include "collectives/engine/steps.h"

#include "collectives/call/settings.h"
#include "collectives/call/topology.h"
#include "messages/messages.h"

#include <sys/param.h>

enum {
    MESSAGE_MIN_BYTES = 8 << 10,         /* shorter blocks are staged sooner than sent */
    STAGED_MESSAGE_MIN_BYTES = 64 << 10, /* the same, if each message to another node is staged */
    /* Without MPS a message costs a switch between processes, so it must be this much longer. */
    SWITCH_FACTOR = 64
};

/* With any other, the user wants the host, some rank is there, or messages would fail as well. */
static bool leaves_messages_open(reason_t reason)
{
    switch (reason) {
    case REASON_NOT_AGREED:
    case REASON_COMMUNICATOR:
    case REASON_UNEQUAL_ENDS:
    case REASON_TWO_DEVICES:
    case REASON_CROWDED:
    case REASON_OWN_CONTEXT:
    case REASON_OWN_NCCL:
    case REASON_NO_NCCL:
    case REASON_NCCL_FAILED:
    case REASON_NCCL_REFUSED:
        return true;
    default:
        return false;
    }
}

static bool has_gaps(const buffer_t *buffer)
{
    return buffer->residence.memory == MEMORY_DEVICE && !buffer->residence.dense;
}

/* For the rest, Open MPI copies through host buffers of its own, or sends many short segments. */
static bool is_sent_as_it_lies(const collective_t *coll, reason_t reason)
{
    const call_t *call = &coll->call;
    const pattern_t *pattern = &patterns[call->kind];
    if (pattern->neighbors) {
        return true;
    }
    if (pattern->reduces || (call->in_place && pattern->sends_each) ||
        has_gaps(&coll->buffers.input) || has_gaps(&coll->buffers.output) ||
        (reason != REASON_NOT_AGREED && !topology_is_on_node(call->comm))) {
        return false;
    }
    if (call->kind == KIND_BCAST) {
        return call->form == FORM_BLOCKING;
    }
    return OMPI_COMM_IS_INTER(call->comm) ? pattern->sends_each && pattern->receives_each
                                          : ompi_comm_size(call->comm) > 1;
}

/*
 * A call that ranks have not agreed on takes the way of Open MPI without us, under UCX too. But
 * where every message would be staged, ranks that pass data on would copy it several times.
 */
static bool pml_suits(const collective_t *coll, reason_t reason)
{
    onc_message_path_t path = onc_message_path();
    if (reason != REASON_NOT_AGREED) {
        return path == ONC_MESSAGES_ON_GPU;
    }
    bool has_neighbors =
        path == ONC_MESSAGES_ON_GPU && coll->channel->spread != SPREAD_RANK_PER_NODE;
    return has_neighbors || (path != ONC_MESSAGES_BY_HOST && onc_messages_stay_on_device());
}

bool messages_beat_staging(const collective_t *coll, reason_t reason)
{
    const buffers_t *buffers = &coll->buffers;
    /* Between nodes, such a call is small only for NCCL, and messages may still gain. */
    if (reason == REASON_SMALL && coll->channel->spread != SPREAD_UNKNOWN) {
        reason = REASON_NOT_AGREED;
    }
    if (!pml_suits(coll, reason) || !coll->call.lower_sends_messages || !buffers->on_device ||
        buffers->on_host || buffers->overlap == OVERLAP_OTHER || settings.route == FORCE_STAGED ||
        (buffers->overlap == OVERLAP_IN_PLACE && !coll->call.in_place) ||
        !leaves_messages_open(reason) || !is_sent_as_it_lies(coll, reason)) {
        return false;
    }
    if (settings.strict) {
        return reason == REASON_COMMUNICATOR && topology_is_on_node(coll->call.comm);
    }
    size_t longest = MAX(side_longest(&buffers->input.side), side_longest(&buffers->output.side));
    bool are_staged = reason == REASON_NOT_AGREED && !onc_messages_stay_on_device();
    return longest >= (are_staged ? STAGED_MESSAGE_MIN_BYTES : 0) &&
           longest / (collective_takes_turns(coll) ? SWITCH_FACTOR : 1) >= MESSAGE_MIN_BYTES;
}
