/* What a group does on its stream: its collectives in order, then its sends and receives. */
#include "tests/sim/nccl/transfer.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const operation_t *operation;
    int rank, ranks;
    size_t bytes; /* of one rank's share */
    char *input, *output;
} job_t;

static CUresult reach(CUcontext context, const label_t *label, uint64_t address, size_t bytes,
                      char **found)
{
    if (bytes == 0) {
        return CUDA_SUCCESS;
    }
    if (label->call <= CALL_REDUCE_SCATTER && address % type_bytes(label->type) != 0) {
        onc_sim_say("misaligned address: NCCL's %s got %p", call_name(label->call),
                    (void *)address);
        return CUDA_ERROR_MISALIGNED_ADDRESS;
    }
    *found = onc_sim_reach(context, address, bytes, "NCCL");
    return *found ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

/* How many shares each buffer holds on this rank; 0 for one that is ignored. */
static void count_shares(const job_t *job, size_t *inputs, size_t *outputs)
{
    const operation_t *operation = job->operation;
    const call_t call = operation->label.call;
    const bool root = job->rank == operation->label.root;
    *inputs = call == CALL_REDUCE_SCATTER ? job->ranks : call != CALL_BROADCAST || root;
    *outputs = call == CALL_ALL_GATHER ? job->ranks : call != CALL_REDUCE || root;
    if (call == CALL_SEND) {
        *inputs = !operation->receives;
        *outputs = operation->receives;
    }
}

static CUresult prepare(CUcontext context, const operation_t *operation, job_t *job)
{
    const fabric_t *fabric = &operation->comm->fabric;
    const label_t *label = &operation->label;
    const size_t bytes = label->count * type_bytes(label->type);
    *job = (job_t){operation, fabric->rank, fabric->ranks, bytes, NULL, NULL};
    size_t inputs, outputs;
    count_shares(job, &inputs, &outputs);
    const uint64_t input = operation->input, output = operation->output;
    const size_t own_share = (size_t)job->rank * bytes;
    const bool in_place = input + (inputs > 1) * own_share == output + (outputs > 1) * own_share;
    if (inputs && outputs && !in_place && input < output + outputs * bytes &&
        output < input + inputs * bytes) {
        onc_sim_abort("the buffers of NCCL's %s overlap but are not in place",
                      call_name(label->call));
    }
    const CUresult result = reach(context, label, input, inputs * bytes, &job->input);
    return result ? result : reach(context, label, output, outputs * bytes, &job->output);
}

static transfer_t describe(const job_t *job, direction_t direction, int peer, char *data)
{
    return (transfer_t){job->operation, direction, peer, data, .bytes = data ? job->bytes : 0};
}

static bool move(const job_t *job, direction_t direction, int peer, char *data)
{
    transfer_t transfer = describe(job, direction, peer, data);
    return transfer_all(&transfer, 1);
}

static int ahead(const job_t *job, int distance)
{
    return (job->rank + job->ranks + distance) % job->ranks;
}

static bool shift(const job_t *job, int distance, char *sent, direction_t direction, char *received)
{
    transfer_t pair[] = {describe(job, SEND, ahead(job, distance), sent),
                         describe(job, direction, ahead(job, -distance), received)};
    return transfer_all(pair, LENGTH(pair));
}

static void copy_share(const job_t *job, char *to, const char *from)
{
    if (to != from) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): prepare has found both */
        memcpy(to, from, job->bytes);
    }
}

/* The root's output goes to, or comes from, every other rank's `data`. */
static bool meet_at_root(const job_t *job, direction_t at_root, direction_t elsewhere, char *data)
{
    const int root = job->operation->label.root;
    bool going = job->rank == root || move(job, elsewhere, root, data);
    for (int distance = 1; going && job->rank == root && distance < job->ranks; distance++) {
        going = move(job, at_root, ahead(job, distance), job->output);
    }
    return going;
}

static bool run_rooted(const job_t *job)
{
    const label_t *label = &job->operation->label;
    if (job->rank == label->root) {
        copy_share(job, job->output, job->input);
    }
    return (label->call == CALL_BROADCAST ||
            meet_at_root(job, RECEIVE_AND_REDUCE, SEND, job->input)) &&
           (label->call == CALL_REDUCE || meet_at_root(job, SEND, RECEIVE, job->output));
}

static char *share(const job_t *job, char *buffer, int distance)
{
    return buffer + (size_t)ahead(job, distance) * job->bytes;
}

static bool run_reduce_scatter(const job_t *job)
{
    copy_share(job, job->output, share(job, job->input, 0));
    bool going = true;
    for (int distance = 1; going && distance < job->ranks; distance++) {
        going =
            shift(job, distance, share(job, job->input, distance), RECEIVE_AND_REDUCE, job->output);
    }
    return going;
}

static bool run_all_gather(const job_t *job)
{
    copy_share(job, share(job, job->output, 0), job->input);
    bool going = true;
    for (int distance = 1; going && distance < job->ranks; distance++) {
        going = shift(job, distance, job->input, RECEIVE, share(job, job->output, -distance));
    }
    return going;
}

static bool run_collective(const job_t *job)
{
    /* Neighbours compare labels first: mismatched calls might otherwise all wait to receive. */
    if (!shift(job, 1, NULL, RECEIVE, NULL)) {
        return false;
    }
    switch (job->operation->label.call) {
    case CALL_REDUCE_SCATTER:
        return run_reduce_scatter(job);
    case CALL_ALL_GATHER:
        return run_all_gather(job);
    default:
        return run_rooted(job);
    }
}

static bool overlap(const transfer_t *one, const transfer_t *other)
{
    const int rank = one->operation->comm->fabric.rank;
    const bool in_place_to_self =
        one->peer == rank && other->peer == rank && one->data == other->data;
    const uintptr_t first = (uintptr_t)one->data, second = (uintptr_t)other->data;
    return !in_place_to_self && first < second + other->bytes && second < first + one->bytes;
}

/* A group's sends and receives run at once, so nothing else may touch what one receives into. */
static void check_overlaps(const transfer_t *transfers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < count && transfers[i].direction == RECEIVE; j++) {
            if (i != j && overlap(&transfers[i], &transfers[j])) {
                onc_sim_abort(
                    "in an NCCL group, a receive from rank %d overlaps a transfer with rank %d",
                    transfers[i].peer, transfers[j].peer);
            }
        }
    }
}

static void hang(const group_t *group)
{
    for (size_t i = 0; i < group->count; i++) {
        group->operations[i].comm->error = group->injected;
    }
    ncclComm_t comm = group->operations[0].comm;
    while (keep_waiting(comm, fabric_doorbell(&comm->fabric))) {
    }
}

CUresult group_run(CUcontext context, void *data)
{
    const group_t *group = data;
    if (group->injected != ncclSuccess) {
        hang(group);
        return CUDA_SUCCESS;
    }
    transfer_t *transfers = onc_sim_calloc(group->count * sizeof *transfers);
    size_t transfer_count = 0;
    CUresult result = CUDA_SUCCESS;
    bool going = true;
    for (size_t i = 0; going && i < group->count; i++) {
        const operation_t *operation = &group->operations[i];
        job_t job;
        result = prepare(context, operation, &job);
        going = result == CUDA_SUCCESS && (!is_collective(operation) || run_collective(&job));
        if (going && !is_collective(operation)) {
            transfers[transfer_count++] = operation->receives
                                              ? describe(&job, RECEIVE, operation->peer, job.output)
                                              : describe(&job, SEND, operation->peer, job.input);
        }
    }
    if (going) {
        check_overlaps(transfers, transfer_count);
        transfer_all(transfers, transfer_count);
    }
    free(transfers);
    return result;
}
