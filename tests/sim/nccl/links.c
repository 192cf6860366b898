/* NCCL connects lazily: the first use of an algorithm or a peer waits, on the host, for the others.
 * A parent and its child share their connections, but each meets all ranks when it first uses the
 * ring. */
#include "tests/sim/nccl/comm.h"

#include <stdlib.h>
#include <strings.h>

enum {
    LARGEST_BY_TREE = 64 << 10
};

static bool has_only_tree(void)
{
    const char *algorithm = getenv("NCCL_ALGO");
    return algorithm && strcasecmp(algorithm, "Tree") == 0;
}

static bool goes_by_tree(const label_t *label)
{
    return label->call == CALL_ALL_REDUCE &&
           (has_only_tree() || label->count * type_bytes(label->type) <= LARGEST_BY_TREE);
}

/* Where a rank says that it is making the operation's connection. */
static atomic_bool *wish_of(const operation_t *operation, int rank)
{
    const fabric_t *fabric = &operation->comm->fabric;
    if (is_collective(operation)) {
        member_t *member = &fabric->roster->members[rank];
        return goes_by_tree(&operation->label) ? &member->wants_tree
                                               : &member->wants_ring[operation->comm->is_child];
    }
    mailbox_t *box = operation->receives ? fabric_mailbox(fabric, operation->peer, fabric->rank)
                                         : fabric_mailbox(fabric, fabric->rank, operation->peer);
    return (rank == fabric->rank) == operation->receives ? &box->wants_to_receive
                                                         : &box->wants_to_send;
}

static bool is_to_self(const operation_t *operation)
{
    const fabric_t *fabric = &operation->comm->fabric;
    return is_collective(operation) ? fabric->ranks == 1 : operation->peer == fabric->rank;
}

static bool is_new(const operation_t *operation)
{
    const fabric_t *fabric = &operation->comm->fabric;
    const member_t *self = &fabric->roster->members[fabric->rank];
    if (is_collective(operation) && !goes_by_tree(&operation->label)) {
        return !self->wants_ring[false] && !self->wants_ring[true];
    }
    return !*wish_of(operation, fabric->rank);
}

/*
 * NCCL 2.28's p2pCanConnect chooses peer access also for a GPU that the process cannot open. Nor
 * does it test that access: where data would go astray, the link fails here.
 */
static bool uses_bad_p2p(const fabric_t *fabric)
{
    bool has_neighbor = false;
    for (int rank = 0; rank < fabric->ranks; rank++) {
        has_neighbor |= rank != fabric->rank && fabric_same_host(fabric, rank, fabric->rank);
    }
    return has_neighbor && fabric->roster->members[fabric->rank].has_bad_p2p;
}

static ncclResult_t begin_link(const operation_t *operation)
{
    const fabric_t *fabric = &operation->comm->fabric;
    if (is_collective(operation) && has_only_tree() && !goes_by_tree(&operation->label)) {
        return ncclInvalidUsage;
    }
    if (uses_bad_p2p(fabric)) {
        return ncclUnhandledCudaError;
    }
    if (is_new(operation)) {
        TRY(INJECTED("ncclLink"));
        onc_sim_count(SIM_NCCL_BLOCKING_LINKS, operation->comm->blocking);
    }
    if (!atomic_exchange(wish_of(operation, fabric->rank), true)) {
        fabric_ring_all(fabric);
    }
    return ncclSuccess;
}

ncclResult_t links_begin(const group_t *group)
{
    for (size_t i = 0; i < group->count; i++) {
        TRY(is_to_self(&group->operations[i]) ? ncclSuccess : begin_link(&group->operations[i]));
    }
    return ncclSuccess;
}

static bool is_linked(const operation_t *operation)
{
    if (!is_collective(operation)) {
        return *wish_of(operation, operation->peer);
    }
    int rank = 0;
    while (rank < operation->comm->fabric.ranks && *wish_of(operation, rank)) {
        rank++;
    }
    return rank == operation->comm->fabric.ranks;
}

bool links_are_made(const group_t *group)
{
    bool made = true;
    for (size_t i = 0; i < group->count; i++) {
        made &= is_to_self(&group->operations[i]) || is_linked(&group->operations[i]);
    }
    return made;
}
