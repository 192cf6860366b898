/* The steps that end a collective with an error, leaving no rank waiting and no kernel writing. */
#include "collectives/engine/steps.h"

#include "collectives/call/messages.h"
#include "compat/ulfm.h"
#include "runtime/util/clock.h"

#include <inttypes.h>

static void describe_disagreement(const proposal_t *all, fault_t fault, char *text, size_t size)
{
    uint64_t least = range_least(all->signature);
    uint64_t most = all->signature.most;
    if (fault == FAULT_COLLECTIVE) {
        (void)snprintf(text, size, "the collective: some called %s and some %s",
                       patterns[signature_kind(least)].name, patterns[signature_kind(most)].name);
    } else if (fault == FAULT_ROOT) {
        (void)snprintf(text, size, "the root: some gave %d and some %d", signature_root(least),
                       signature_root(most));
    } else if (fault == FAULT_OP) {
        (void)snprintf(text, size, "the op or the type to reduce");
    } else if (range_differs(all->bytes)) {
        (void)snprintf(text, size, "the size: some gave %" PRIu64 " bytes and some %" PRIu64,
                       range_least(all->bytes), all->bytes.most);
    } else {
        (void)snprintf(text, size, "the size of a block that one sends to another");
    }
}

next_t step_reject(operation_t *op)
{
    static const int errors[] = {[FAULT_COLLECTIVE] = MPI_ERR_OTHER,
                                 [FAULT_ROOT] = MPI_ERR_ROOT,
                                 [FAULT_OP] = MPI_ERR_OP,
                                 [FAULT_SIZE] = MPI_ERR_COUNT,
                                 [FAULT_RANGE] = MPI_ERR_BUFFER};
    const call_t *call = &op->coll.call;
    const buffers_t *buffers = &op->coll.buffers;
    fault_t fault = op->engine.decision.fault;
    int rank = ompi_comm_rank(call->comm);
    if (fault == FAULT_RANGE && buffers_out_of_range(buffers)) {
        bool sending = buffers->input.residence.out_of_range;
        const buffer_t *buffer = sending ? &buffers->input : &buffers->output;
        say("out of range", patterns[call->kind].name, call_communicator_name(call),
            sending ? "send" : "receive", rank, side_bytes(&buffer->side), buffer->side.buffer,
            buffer->residence.pointer.size, (void *)buffer->residence.pointer.base);
    } else if (fault != FAULT_RANGE && rank == 0) {
        char text[160];
        describe_disagreement(&op->coll.start.all, fault, text, sizeof text);
        say("disagreement", patterns[call->kind].name, call_communicator_name(call), text);
    }
    op->coll.start.error = errors[fault];
    return OP_FINISH;
}

/* NCCL or a transport may notice that a rank has died before Open MPI's fault tolerance does. */
static const uint64_t time_to_learn_of_death = SECOND;

static bool has_lost_gpu(const buffers_t *buffers)
{
    return buffers->on_device && onc_context_fault(buffers_gpu(buffers)) != CUDA_SUCCESS;
}

next_t step_fail(operation_t *op)
{
    collective_t *coll = &op->coll;
    if (coll->start.number != 0 && compat_ulfm_is_on()) {
        if (compat_ulfm_error(coll->call.comm) != MPI_SUCCESS) {
            return OP_ABORT;
        }
        op->engine.waiting_since = op->machine.entering ? clock_now() : op->engine.waiting_since;
        if (clock_now() < op->engine.waiting_since + time_to_learn_of_death) {
            return STATUS_AGAIN;
        }
    }
    say("failure", patterns[coll->call.kind].name, call_communicator_name(&coll->call),
        coll->start.cause.doing, ompi_comm_rank(coll->call.comm), onc_hostname(),
        coll->start.cause.problem);
    coll->start.error = MPI_ERR_OTHER;
    if (coll->start.number == 0) {
        return OP_FINISH;
    }
    channel_announce_failure(coll->channel, coll->start.number, has_lost_gpu(&coll->buffers));
    return OP_ABORT;
}

next_t step_abort(operation_t *op)
{
    collective_t *coll = &op->coll;
    const route_ops_t *route = op->engine.route;
    if (op->machine.entering) {
        int ulfm_error = compat_ulfm_error(coll->call.comm);
        coll->start.error = ulfm_error != MPI_SUCCESS ? ulfm_error : MPI_ERR_OTHER;
        channel_retire(coll->channel, coll->start.number, REASON_BROKEN);
        coll->start.number = 0;
        agreement_cancel(&coll->channel->agreement);
        if (coll->channel->control.allocated) {
            control_abandon(&coll->channel->control);
        }
        if (coll->channel->node.control.allocated) {
            control_abandon(&coll->channel->node.control);
        }
    }
    bool has_work = route != NULL && route->abort != NULL;
    return then(has_work ? drive_route(op, route->abort) : STATUS_DONE, OP_FINISH);
}
