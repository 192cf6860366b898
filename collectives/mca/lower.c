#include "collectives/mca/lower.h"

#include "collectives/agree/peers.h"
#include "collectives/call/messages.h"
#include "runtime/util/lock.h"

#include "ompi/mca/coll/base/coll_base_util.h"

#define SEND call->send.buffer
#define RECEIVE (void *)call->receive.buffer
#define EVEN(side) (compat_count_t) call->side.count, call->side.type
#define ARRAYS(side) COMPAT_TO_COUNTS(call->side.counts), COMPAT_TO_PLACES(call->side.displacements)
#define LISTED(side) ARRAYS(side), call->side.type
#define TYPED(side) ARRAYS(side), call->side.types

#define ARGUMENTS_ALLREDUCE SEND, RECEIVE, EVEN(send), call->op
#define ARGUMENTS_REDUCE ARGUMENTS_ALLREDUCE, call->root
#define ARGUMENTS_REDUCE_SCATTER                                                                   \
    SEND, RECEIVE, COMPAT_TO_COUNTS(call->result_counts), call->send.type, call->op
#define ARGUMENTS_REDUCE_SCATTER_BLOCK                                                             \
    SEND, RECEIVE, (compat_count_t)call->result_count, call->send.type, call->op
#define ARGUMENTS_BCAST                                                                            \
    (void *)significant->buffer, (compat_count_t)significant->count, significant->type, call->root
#define ARGUMENTS_ALLTOALL SEND, EVEN(send), RECEIVE, EVEN(receive)
#define ARGUMENTS_ALLGATHERV SEND, EVEN(send), RECEIVE, LISTED(receive)
#define ARGUMENTS_GATHER ARGUMENTS_ALLTOALL, call->root
#define ARGUMENTS_GATHERV ARGUMENTS_ALLGATHERV, call->root
#define ARGUMENTS_SCATTERV SEND, LISTED(send), RECEIVE, EVEN(receive), call->root
#define ARGUMENTS_ALLTOALLV SEND, LISTED(send), RECEIVE, LISTED(receive)
#define ARGUMENTS_ALLTOALLW SEND, TYPED(send), RECEIVE, TYPED(receive)
#define ARGUMENTS_NEIGHBOR_ALLTOALLW ARGUMENTS_ALLTOALLW

#define RUN(slot, ...) lower->coll_##slot(__VA_ARGS__, lower->coll_##slot##_module)
#define RUN_IN_FORM(name, ...)                                                                     \
    (call->form == FORM_BLOCKING      ? RUN(name, __VA_ARGS__)                                     \
     : call->form == FORM_NONBLOCKING ? RUN(i##name, __VA_ARGS__, request)                         \
                                      : RUN(name##_init, __VA_ARGS__, MPI_INFO_NULL, request))

static int run_slot(const mca_coll_base_comm_coll_t *lower, const call_t *call,
                    ompi_request_t **request)
{
    const side_t *significant = call->send.blocks > 0 ? &call->send : &call->receive;
    switch (call->kind) {
#define CASE(name, kind, shape)                                                                    \
    case KIND_##kind:                                                                              \
        return RUN_IN_FORM(name, ARGUMENTS_##shape, call->comm);
        COLLECTIVES(CASE)
#undef CASE
    case KIND_BARRIER:
        return RUN_IN_FORM(barrier, call->comm);
    default:
        return RUN(reduce_local, SEND, RECEIVE, EVEN(send), call->op);
    }
}

/* Looking up every rank is quick up to this size. */
enum {
    MOST_RANKS_LOOKED_UP = 256
};

/* Guards the tag counters, of which libnbc's is set aside for a moment in run_with_tag. */
static onc_mutex_t tag_lock = ONC_RECURSIVE_MUTEX(ONC_LOCK_NBC_TAG);

static void lock_tags(void)
{
    if (opal_using_threads()) {
        onc_lock(&tag_lock);
    }
}

static void unlock_tags(void)
{
    if (opal_using_threads()) {
        onc_unlock(&tag_lock);
    }
}

void lower_open(lower_t *lower, ompi_communicator_t *comm)
{
    const mca_coll_base_comm_coll_t *table = &lower->table;
    *lower = (lower_t){.libnbc = compat_coll_find(comm, "libnbc")};
    compat_coll_lower_table(comm, &lower->table);
#define CHECK_SLOT(name, kind, shape)                                                              \
    lower->needs_order |=                                                                          \
        table->coll_i##name##_module != NULL && table->coll_i##name##_module != lower->libnbc;
    COLLECTIVES(CHECK_SLOT)
    CHECK_SLOT(barrier, BARRIER, none)
#undef CHECK_SLOT
}

int lower_reserve_tag(ompi_communicator_t *comm)
{
    lock_tags();
    int tag = ompi_coll_base_nbc_reserve_tags(comm, 1);
    unlock_tags();
    return tag;
}

int lower_channel_tag(lower_t *lower)
{
    return compat_spare_tag(COMPAT_TAGS_OF_CHANNELS, 2 * lower->channels++);
}

/* A rank without the plug-in, or -1. In a large communicator, only the rank before it finds it. */
static int find_rank_without_plugin(ompi_communicator_t *comm)
{
    int size = ompi_comm_size(comm);
    for (int i = 1; i < (size <= MOST_RANKS_LOOKED_UP ? size : 2); i++) {
        int rank = (ompi_comm_rank(comm) + i) % size;
        if (peer_mismatch(comm, rank) == REASON_NO_PLUGIN) {
            return rank;
        }
    }
    return -1;
}

/* A rank without the plug-in would use the usual tags. */
static int decide_on_single_ints(lower_t *lower, ompi_communicator_t *comm)
{
    if (lower->libnbc == NULL || OMPI_COMM_IS_INTER(comm)) {
        lower->single_ints = SINGLE_INTS_AS_USUAL;
        return MPI_SUCCESS;
    }
    int lacking = find_rank_without_plugin(comm);
    if (lacking >= 0 && ompi_comm_size(comm) > MOST_RANKS_LOOKED_UP) {
        say("no plug-in in large job", lacking, call_communicator_name(&(call_t){.comm = comm}),
            MOST_RANKS_LOOKED_UP);
        return MPI_ERR_OTHER;
    }
    lower->single_ints = lacking < 0 ? SINGLE_INTS_APART : SINGLE_INTS_AS_USUAL;
    return MPI_SUCCESS;
}

int lower_single_int_tag(lower_t *lower, ompi_communicator_t *comm, int *tag)
{
    lock_tags();
    int error = lower->single_ints == SINGLE_INTS_UNDECIDED ? decide_on_single_ints(lower, comm)
                                                            : MPI_SUCCESS;
    *tag = lower->single_ints == SINGLE_INTS_APART
               ? compat_spare_tag(COMPAT_TAGS_OF_SINGLE_INTS, lower->single_int_calls++)
               : 0;
    unlock_tags();
    return error;
}

static int run_in_libnbc(mca_coll_base_module_t *libnbc, const call_t *call,
                         ompi_request_t **request)
{
    mca_coll_base_comm_coll_t table;
    table.coll_iallreduce = libnbc->coll_iallreduce;
    table.coll_ireduce = libnbc->coll_ireduce;
    table.coll_ibcast = libnbc->coll_ibcast;
    table.coll_iallreduce_module = table.coll_ireduce_module = table.coll_ibcast_module = libnbc;
    return run_slot(&table, call, request);
}

static int run_with_tag(const lower_t *lower, const call_t *call, ompi_request_t **request)
{
    int next_tag = compat_nbc_swap_tag(call->comm, call->reserved_tag);
    int error = call->to_libnbc ? run_in_libnbc(lower->libnbc, call, request)
                                : run_slot(&lower->table, call, request);
    compat_nbc_swap_tag(call->comm, next_tag);
    return error;
}

static int run_blocking(lower_t *lower, const call_t *call)
{
    /* There is nothing to do, and coll/basic would send to a rank that does not exist. */
    if (call->kind == KIND_EXSCAN && ompi_comm_size(call->comm) == 1) {
        return MPI_SUCCESS;
    }
    /* Threads may make this call at the same time, and it makes no others. */
    if (call->kind == KIND_REDUCE_LOCAL) {
        return run_slot(&lower->table, call, NULL);
    }
    int outer = atomic_load_explicit(&lower->running, memory_order_relaxed);
    atomic_store_explicit(&lower->running, (int)call->kind + 1, memory_order_relaxed);
    int error = run_slot(&lower->table, call, NULL);
    atomic_store_explicit(&lower->running, outer, memory_order_relaxed);
    return error;
}

int lower_run(const call_t *call, ompi_request_t **request)
{
    lower_t *lower = call->lower_modules;
    if (call->form == FORM_BLOCKING) {
        return run_blocking(lower, call);
    }
    lock_tags();
    int error = call->reserved_tag != 0 ? run_with_tag(lower, call, request)
                                        : run_slot(&lower->table, call, request);
    unlock_tags();
    return error;
}

int lower_run_nested(const call_t *call, ompi_request_t **request)
{
    lower_t *lower = call->lower_modules;
    if (call->form == FORM_BLOCKING && lower->running == (int)call->kind + 1) {
        switch (call->kind) {
#define CASE(name, kind, shape)                                                                    \
    case KIND_##kind:                                                                              \
        COMPAT_COLL_DROP_HAN(call->comm, &lower->table, name);                                     \
        break;
            COLLECTIVES(CASE)
            CASE(barrier, BARRIER, none)
#undef CASE
        default:
            break;
        }
    }
    return lower_run(call, request);
}
