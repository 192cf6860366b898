/* Open MPI's bindings never see these calls, so all their checks are made here. */
#include "collectives/ordered/parts.h"

#include "collectives/call/messages.h"

static const kind_t kinds[] = {[ENQUEUE_ALLREDUCE] = KIND_ALLREDUCE,
                               [ENQUEUE_BCAST] = KIND_BCAST,
                               [ENQUEUE_ALLGATHER] = KIND_ALLGATHER,
                               [ENQUEUE_ALLTOALL] = KIND_ALLTOALL,
                               [ENQUEUE_REDUCE_SCATTER_BLOCK] = KIND_REDUCE_SCATTER_BLOCK,
                               [ENQUEUE_NEIGHBOR_ALLTOALLV] = KIND_NEIGHBOR_ALLTOALLV};

int refuse(const call_t *call, int error, const char *why)
{
    say("not in stream order", patterns[call->kind].name, ompi_comm_rank(call->comm), why);
    return error;
}

static int check_side(const call_t *call, const enqueue_side_t *side, int listed)
{
    if (side->type == NULL || side->type == MPI_DATATYPE_NULL ||
        ompi_datatype_is_committed(side->type) == 0) {
        return refuse(call, MPI_ERR_TYPE, "a datatype is null or not committed");
    }
    if (listed > 0 && (side->counts == NULL || side->displacements == NULL)) {
        return refuse(call, MPI_ERR_ARG, "counts or displacements are NULL");
    }
    bool negative = side->count < 0;
    for (int i = 0; i < listed; i++) {
        negative |= side->counts[i] < 0;
    }
    return negative ? refuse(call, MPI_ERR_COUNT, "a count is negative") : MPI_SUCCESS;
}

static int check_values(const call_t *call, const enqueue_call_t *given)
{
    bool neighbors = patterns[call->kind].neighbors;
    bool in_place = given->send.buffer == MPI_IN_PLACE;
    if (given->receive.buffer == MPI_IN_PLACE || (in_place && neighbors)) {
        return refuse(call, MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed there");
    }
    if (neighbors && call->comm->c_topo == NULL) {
        return refuse(call, MPI_ERR_TOPOLOGY, "the communicator has no topology");
    }
    if (given->root < 0 || given->root >= ompi_comm_size(call->comm)) {
        return refuse(call, MPI_ERR_ROOT, "the root is not a rank of the communicator");
    }
    int sources = neighbors ? topology_degree(call->comm, TOWARDS_SOURCES) : 0;
    int destinations = neighbors ? topology_degree(call->comm, TOWARDS_DESTINATIONS) : 0;
    int error = check_side(call, &given->receive, sources);
    return error != MPI_SUCCESS || in_place ? error : check_side(call, &given->send, destinations);
}

static int check_reduction(const call_t *call, reduction_t *reduction)
{
    char *message = NULL;
    if (call->op == NULL || call->op == MPI_OP_NULL ||
        !ompi_op_is_valid(call->op, call->send.type, &message, "")) {
        free(message);
        return refuse(call, MPI_ERR_OP, "MPI does not define the op for the datatype");
    }
    if (call_reduction(call, reduction) != REASON_NONE) {
        return refuse(call, MPI_ERR_OP,
                      "the GPU has only predefined ops, on numbers of up to 64 bits, and "
                      "the MPIX_BFLOAT16 ops on that type");
    }
    return MPI_SUCCESS;
}

static int check_memory(const call_t *call, const residence_t *residence, int device)
{
    if (residence->memory == MEMORY_NONE) {
        return MPI_SUCCESS;
    }
    if (residence->memory == MEMORY_HOST || residence->mixed ||
        (residence->pointer.device != device && !residence->pointer.managed)) {
        return refuse(call, MPI_ERR_BUFFER, "a buffer is not in memory of the stream's GPU");
    }
    if (residence->out_of_range) {
        return refuse(call, MPI_ERR_BUFFER, "a buffer runs past the end of its allocation");
    }
    if (!residence->dense && !patterns[call->kind].reduces) {
        return refuse(call, MPI_ERR_TYPE, "a datatype has gaps; pack the data first");
    }
    return MPI_SUCCESS;
}

static int check_buffers(const call_t *call, const buffers_t *buffers, int device)
{
    const pattern_t *pattern = &patterns[call->kind];
    if (buffers->overlap == OVERLAP_OTHER) {
        return refuse(call, MPI_ERR_BUFFER, "the buffers overlap; use MPI_IN_PLACE");
    }
    if (pattern->receives_each && !pattern->uneven && !call->in_place &&
        block_bytes(side_block(&call->send, 0)) != call->common_bytes) {
        return refuse(call, MPI_ERR_COUNT, "the blocks sent and received differ in size");
    }
    int error = check_memory(call, &buffers->input.residence, device);
    return error != MPI_SUCCESS ? error : check_memory(call, &buffers->output.residence, device);
}

static side_t side_of(const enqueue_side_t *given)
{
    return (side_t){.buffer = given->buffer,
                    .count = (size_t)given->count,
                    .type = given->type,
                    .counts = {given->counts},
                    .displacements = {given->displacements}};
}

int arguments_read(const stream_comm_t *self, const enqueue_call_t *given, ordered_call_t *ordered)
{
    call_t *call = &ordered->call;
    ordered->reduction = (reduction_t){.op = OPERATOR_COUNT, .element = ELEMENT_COUNT};
    *call = (call_t){.kind = kinds[given->kind],
                     .send = side_of(&given->send),
                     .receive = side_of(&given->receive),
                     .result_count = (size_t)given->receive.count,
                     .op = given->op,
                     .root = given->root,
                     .comm = self->comm};
    int error = check_values(call, given);
    if (error == MPI_SUCCESS && patterns[call->kind].reduces) {
        error = check_reduction(call, &ordered->reduction);
    }
    if (error != MPI_SUCCESS) {
        return error;
    }
    call_describe(call);
    buffers_locate(&ordered->buffers, call);
    return check_buffers(call, &ordered->buffers, self->gpu->device);
}
