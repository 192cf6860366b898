/* Open MPI's bindings never see these calls, so all their checks are made here. */
#include "collectives/ordered/parts.h"

#include "collectives/call/messages.h"
#include "collectives/call/topology.h"

static const kind_t kinds[] = {[ENQUEUE_ALLREDUCE] = KIND_ALLREDUCE,
                               [ENQUEUE_BCAST] = KIND_BCAST,
                               [ENQUEUE_ALLGATHER] = KIND_ALLGATHER,
                               [ENQUEUE_ALLTOALL] = KIND_ALLTOALL,
                               [ENQUEUE_REDUCE_SCATTER_BLOCK] = KIND_REDUCE_SCATTER_BLOCK,
                               [ENQUEUE_NEIGHBOR_ALLTOALLV] = KIND_NEIGHBOR_ALLTOALLV};

typedef struct {
    int error;
    const char *why;
} refusal_t;

int arguments_refuse(const stream_comm_t *self, const call_t *call, int error, const char *why)
{
    say("not in stream order", patterns[call->kind].name, self->rank, why);
    return error;
}

static refusal_t check_side(const enqueue_side_t *side, int listed)
{
    if (side->type == NULL || side->type == MPI_DATATYPE_NULL ||
        ompi_datatype_is_committed(side->type) == 0) {
        return (refusal_t){MPI_ERR_TYPE, "a datatype is null or not committed"};
    }
    if (listed > 0 && (side->counts == NULL || side->displacements == NULL)) {
        return (refusal_t){MPI_ERR_ARG, "counts or displacements are NULL"};
    }
    bool negative = side->count < 0;
    for (int i = 0; i < listed; i++) {
        negative |= side->counts[i] < 0;
    }
    return (refusal_t){negative ? MPI_ERR_COUNT : MPI_SUCCESS, "a count is negative"};
}

static refusal_t check_values(const stream_comm_t *self, const enqueue_call_t *given,
                              const pattern_t *pattern)
{
    bool in_place = given->send.buffer == MPI_IN_PLACE;
    if (given->receive.buffer == MPI_IN_PLACE || (in_place && pattern->neighbors)) {
        return (refusal_t){MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed there"};
    }
    if (pattern->neighbors && self->comm->c_topo == NULL) {
        return (refusal_t){MPI_ERR_TOPOLOGY, "the communicator has no topology"};
    }
    if (given->root < 0 || given->root >= self->size) {
        return (refusal_t){MPI_ERR_ROOT, "the root is not a rank of the communicator"};
    }
    int sources = pattern->neighbors ? topology_degree(self->comm, TOWARDS_SOURCES) : 0;
    int destinations = pattern->neighbors ? topology_degree(self->comm, TOWARDS_DESTINATIONS) : 0;
    refusal_t refusal = check_side(&given->receive, sources);
    return refusal.error != MPI_SUCCESS || in_place ? refusal
                                                    : check_side(&given->send, destinations);
}

static refusal_t check_reduction(ordered_call_t *ordered)
{
    const call_t *call = &ordered->call;
    char *message = NULL;
    if (call->op == NULL || call->op == MPI_OP_NULL ||
        !ompi_op_is_valid(call->op, call->send.type, &message, "")) {
        free(message);
        return (refusal_t){MPI_ERR_OP, "MPI does not define the op for the datatype"};
    }
    bool found = call_reduction(call, &ordered->reduction) == REASON_NONE;
    return (refusal_t){found ? MPI_SUCCESS : MPI_ERR_OP,
                       "the GPU has only predefined ops, on numbers of up to 64 bits"};
}

static refusal_t check_memory(const stream_comm_t *self, const buffer_t *buffer, bool reduces)
{
    const residence_t *residence = &buffer->residence;
    if (residence->memory == MEMORY_NONE) {
        return (refusal_t){0};
    }
    if (residence->memory == MEMORY_HOST || residence->mixed ||
        (residence->pointer.device != self->gpu->device && !residence->pointer.managed)) {
        return (refusal_t){MPI_ERR_BUFFER, "a buffer is not in memory of the stream's GPU"};
    }
    if (residence->out_of_range) {
        return (refusal_t){MPI_ERR_BUFFER, "a buffer runs past the end of its allocation"};
    }
    return (refusal_t){residence->dense || reduces ? MPI_SUCCESS : MPI_ERR_TYPE,
                       "a datatype has gaps; pack the data first"};
}

static refusal_t check_buffers(const stream_comm_t *self, ordered_call_t *ordered)
{
    const call_t *call = &ordered->call;
    const pattern_t *pattern = &patterns[call->kind];
    buffers_t *buffers = &ordered->buffers;
    buffers_locate(buffers, call);
    if (buffers->overlap == OVERLAP_OTHER) {
        return (refusal_t){MPI_ERR_BUFFER, "the buffers overlap; use MPI_IN_PLACE"};
    }
    if (pattern->receives_each && !pattern->uneven && !call->in_place &&
        block_bytes(side_block(&call->send, 0)) != call->common_bytes) {
        return (refusal_t){MPI_ERR_COUNT, "the blocks sent and received differ in size"};
    }
    refusal_t refusal = check_memory(self, &buffers->input, pattern->reduces);
    return refusal.error != MPI_SUCCESS ? refusal
                                        : check_memory(self, &buffers->output, pattern->reduces);
}

static side_t side_of(const enqueue_side_t *given)
{
    return (side_t){.buffer = given->buffer,
                    .count = (size_t)given->count,
                    .type = given->type,
                    .counts = {given->counts},
                    .displacements = {given->displacements}};
}

int arguments_read(const stream_comm_t *self, const enqueue_call_t *given, ordered_call_t *call)
{
    const pattern_t *pattern = &patterns[kinds[given->kind]];
    call->reduction = (reduction_t){OPERATOR_COUNT, ELEMENT_COUNT};
    call->call = (call_t){.kind = kinds[given->kind],
                          .send = side_of(&given->send),
                          .receive = side_of(&given->receive),
                          .result_count = (size_t)given->receive.count,
                          .op = given->op,
                          .root = given->root,
                          .comm = self->comm};
    refusal_t refusal = check_values(self, given, pattern);
    if (refusal.error == MPI_SUCCESS && pattern->reduces) {
        refusal = check_reduction(call);
    }
    if (refusal.error == MPI_SUCCESS) {
        call_describe(&call->call);
        refusal = check_buffers(self, call);
    }
    return refusal.error != MPI_SUCCESS
               ? arguments_refuse(self, &call->call, refusal.error, refusal.why)
               : MPI_SUCCESS;
}
