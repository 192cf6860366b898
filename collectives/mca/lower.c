#include "collectives/mca/lower.h"

#include "ompi/mca/coll/base/coll_base_util.h"

#include <pthread.h>
#include <string.h>

/* Stock coll/cuda would only look at the pointers again, and it fails on those that are NULL. */
void lower_remember(mca_coll_base_comm_coll_t *lower, ompi_communicator_t *comm)
{
    *lower = *comm->c_coll;
    mca_coll_base_avail_coll_t *entry = NULL;
    OPAL_LIST_FOREACH(entry, comm->c_coll->module_list, mca_coll_base_avail_coll_t)
    {
#define PREFER(name)                                                                               \
    if (entry->ac_module->coll_##name != NULL) {                                                   \
        lower->coll_##name = entry->ac_module->coll_##name;                                        \
        lower->coll_##name##_module = entry->ac_module;                                            \
    }
        if (strcmp(entry->ac_component_name, "cuda") != 0) {
            PREFER(allreduce)
            PREFER(reduce)
            PREFER(reduce_scatter_block)
            PREFER(scan)
            PREFER(exscan)
            PREFER(reduce_local)
        }
#undef PREFER
    }
}

#define SEND call->send.buffer
#define RECEIVE (void *)call->receive.buffer
#define EVEN(side) (int)call->side.count, call->side.type
#define LISTED(side) call->side.counts, call->side.displacements, call->side.type
#define TYPED(side, displacements) call->side.counts, call->side.displacements, call->side.types

#define ARGUMENTS_ALLREDUCE SEND, RECEIVE, EVEN(send), call->op
#define ARGUMENTS_REDUCE ARGUMENTS_ALLREDUCE, call->root
#define ARGUMENTS_REDUCE_SCATTER SEND, RECEIVE, call->result_counts, call->send.type, call->op
#define ARGUMENTS_REDUCE_SCATTER_BLOCK                                                             \
    SEND, RECEIVE, (int)call->result_count, call->send.type, call->op
#define ARGUMENTS_BCAST                                                                            \
    (void *)significant->buffer, (int)significant->count, significant->type, call->root
#define ARGUMENTS_ALLTOALL SEND, EVEN(send), RECEIVE, EVEN(receive)
#define ARGUMENTS_ALLGATHERV SEND, EVEN(send), RECEIVE, LISTED(receive)
#define ARGUMENTS_GATHER ARGUMENTS_ALLTOALL, call->root
#define ARGUMENTS_GATHERV ARGUMENTS_ALLGATHERV, call->root
#define ARGUMENTS_SCATTERV SEND, LISTED(send), RECEIVE, EVEN(receive), call->root
#define ARGUMENTS_ALLTOALLV SEND, LISTED(send), RECEIVE, LISTED(receive)
#define ARGUMENTS_ALLTOALLW SEND, TYPED(send, displacements), RECEIVE, TYPED(receive, displacements)
#define ARGUMENTS_NEIGHBOR_ALLTOALLW                                                               \
    SEND, TYPED(send, wide_displacements), RECEIVE, TYPED(receive, wide_displacements)

#define RUN(slot, ...) lower->coll_##slot(__VA_ARGS__, lower->coll_##slot##_module)

static int run_slot(const call_t *call, ompi_request_t **request)
{
    const mca_coll_base_comm_coll_t *lower = call->lower_modules;
    const side_t *significant = call->send.blocks > 0 ? &call->send : &call->receive;
    switch (call->kind) {
#define CASE(name, kind, shape)                                                                    \
    case KIND_##kind:                                                                              \
        return call->form == FORM_BLOCKING ? RUN(name, ARGUMENTS_##shape, call->comm)              \
               : call->form == FORM_NONBLOCKING                                                    \
                   ? RUN(i##name, ARGUMENTS_##shape, call->comm, request)                          \
                   : RUN(name##_init, ARGUMENTS_##shape, call->comm, MPI_INFO_NULL, request);
        COLLECTIVES(CASE)
#undef CASE
    case KIND_BARRIER:
        return call->form == FORM_NONBLOCKING
                   ? RUN(ibarrier, call->comm, request)
                   : RUN(barrier_init, call->comm, MPI_INFO_NULL, request);
    default:
        return RUN(reduce_local, SEND, RECEIVE, EVEN(send), call->op);
    }
}

/*
 * coll/libnbc matches requests by a tag that it counts up on the communicator. A persistent request
 * reserves its tag when it is made, but needs libnbc only if it is staged, which may be much later.
 */
static int run_with_tag(const call_t *call, ompi_request_t **request)
{
    int32_t next_tag = call->comm->c_nbc_tag;
    call->comm->c_nbc_tag = call->reserved_tag;
    int error = run_slot(call, request);
    call->comm->c_nbc_tag = next_tag;
    return error;
}

static pthread_mutex_t tag_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

int lower_reserve_tags(ompi_communicator_t *comm, int count)
{
    pthread_mutex_lock(&tag_lock);
    int tag = ompi_coll_base_nbc_reserve_tags(comm, count);
    pthread_mutex_unlock(&tag_lock);
    return tag;
}

int lower_run(const call_t *call, ompi_request_t **request)
{
    if (call->form == FORM_BLOCKING) {
        /* There is nothing to do, and coll/basic would send to a rank that does not exist. */
        bool alone = call->kind == KIND_EXSCAN && ompi_comm_size(call->comm) == 1;
        return alone ? MPI_SUCCESS : run_slot(call, request);
    }
    bool threads = opal_using_threads();
    if (threads) {
        pthread_mutex_lock(&tag_lock);
    }
    int error = call->reserved_tag != 0 ? run_with_tag(call, request) : run_slot(call, request);
    if (threads) {
        pthread_mutex_unlock(&tag_lock);
    }
    return error;
}
