/* The functions that Open MPI calls. Each only puts its arguments into a call_t. */
#include "collectives/mca/module.h"

typedef ompi_datatype_t *type_t;

#define EVEN(side) int side##_count, type_t side##_type
#define LISTED(side) const int *side##_counts, const int *side##_places, type_t side##_type
#define TYPED(side, place_t)                                                                       \
    const int *side##_counts, const place_t *side##_places, const type_t *side##_types
#define BUFFERS const void *send, void *receive

#define AS_EVEN(side) .side = {.buffer = side, .count = (size_t)side##_count, .type = side##_type}
#define AS_LISTED(side)                                                                            \
    .side = {.buffer = side,                                                                       \
             .counts = side##_counts,                                                              \
             .displacements = side##_places,                                                       \
             .type = side##_type}
#define AS_TYPED(side, places)                                                                     \
    .side = {                                                                                      \
        .buffer = side, .counts = side##_counts, .places = side##_places, .types = side##_types}
#define AS_ALIKE(from, to, elements)                                                               \
    .send = {.buffer = from, .count = (size_t)(elements), .type = type},                           \
    .receive = {.buffer = to, .count = (size_t)(elements), .type = type}

#define PARAMETERS_ALLREDUCE BUFFERS, int count, type_t type, ompi_op_t *op
#define FIELDS_ALLREDUCE AS_ALIKE(send, receive, count), .op = op

#define PARAMETERS_REDUCE PARAMETERS_ALLREDUCE, int root
#define FIELDS_REDUCE FIELDS_ALLREDUCE, .root = root

#define PARAMETERS_REDUCE_SCATTER BUFFERS, const int *counts, type_t type, ompi_op_t *op
#define FIELDS_REDUCE_SCATTER AS_ALIKE(send, receive, 0), .result_counts = counts, .op = op

#define PARAMETERS_REDUCE_SCATTER_BLOCK PARAMETERS_ALLREDUCE
#define FIELDS_REDUCE_SCATTER_BLOCK FIELDS_ALLREDUCE, .result_count = (size_t)count

#define PARAMETERS_BCAST void *data, int count, type_t type, int root
#define FIELDS_BCAST AS_ALIKE(data, data, count), .root = root

#define PARAMETERS_ALLTOALL const void *send, EVEN(send), void *receive, EVEN(receive)
#define FIELDS_ALLTOALL AS_EVEN(send), AS_EVEN(receive)

#define PARAMETERS_ALLGATHERV const void *send, EVEN(send), void *receive, LISTED(receive)
#define FIELDS_ALLGATHERV AS_EVEN(send), AS_LISTED(receive)

#define PARAMETERS_GATHER PARAMETERS_ALLTOALL, int root
#define FIELDS_GATHER FIELDS_ALLTOALL, .root = root

#define PARAMETERS_GATHERV PARAMETERS_ALLGATHERV, int root
#define FIELDS_GATHERV FIELDS_ALLGATHERV, .root = root

#define PARAMETERS_SCATTERV const void *send, LISTED(send), void *receive, EVEN(receive), int root
#define FIELDS_SCATTERV AS_LISTED(send), AS_EVEN(receive), .root = root

#define PARAMETERS_ALLTOALLV const void *send, LISTED(send), void *receive, LISTED(receive)
#define FIELDS_ALLTOALLV AS_LISTED(send), AS_LISTED(receive)

#define PARAMETERS_ALLTOALLW const void *send, TYPED(send, int), void *receive, TYPED(receive, int)
#define FIELDS_ALLTOALLW AS_TYPED(send, displacements), AS_TYPED(receive, displacements)

#define PARAMETERS_NEIGHBOR_ALLTOALLW                                                              \
    const void *send, TYPED(send, MPI_Aint), void *receive, TYPED(receive, MPI_Aint)
#define FIELDS_NEIGHBOR_ALLTOALLW                                                                  \
    AS_TYPED(send, wide_displacements), AS_TYPED(receive, wide_displacements)

#define DISPATCH(request, ...) return module_dispatch(module, &(call_t){__VA_ARGS__}, request)

#define DEFINE_FORMS(name, which, shape)                                                           \
    static int enter_##name(PARAMETERS_##shape, ompi_communicator_t *comm,                         \
                            mca_coll_base_module_t *module)                                        \
    {                                                                                              \
        DISPATCH(NULL, KIND_##which, FORM_BLOCKING, FIELDS_##shape, .comm = comm);                 \
    }                                                                                              \
    static int enter_i##name(PARAMETERS_##shape, ompi_communicator_t *comm,                        \
                             ompi_request_t **request, mca_coll_base_module_t *module)             \
    {                                                                                              \
        DISPATCH(request, KIND_##which, FORM_NONBLOCKING, FIELDS_##shape, .comm = comm);           \
    }                                                                                              \
    static int enter_##name##_init(PARAMETERS_##shape, ompi_communicator_t *comm,                  \
                                   struct ompi_info_t *info, ompi_request_t **request,             \
                                   mca_coll_base_module_t *module)                                 \
    {                                                                                              \
        (void)info;                                                                                \
        DISPATCH(request, KIND_##which, FORM_PERSISTENT, FIELDS_##shape, .comm = comm);            \
    }

COLLECTIVES(DEFINE_FORMS)

/* MPI_Comm_dup makes three of these, which channel_never_agrees would find at greater length. */
static int enter_iallreduce_or_pass(PARAMETERS_ALLREDUCE, ompi_communicator_t *comm,
                                    ompi_request_t **request, mca_coll_base_module_t *base)
{
    const module_t *module = (module_t *)base;
    if (count == 1 && reduces_as_open_mpi_does(type, op) && module_is_bystander(module)) {
        return module->lower.coll_iallreduce(send, receive, count, type, op, comm, request,
                                             module->lower.coll_iallreduce_module);
    }
    return enter_iallreduce(send, receive, count, type, op, comm, request, base);
}

/* Barriers have no buffers, but must not overtake a call that has yet to reach libnbc. */
static int enter_ibarrier(ompi_communicator_t *comm, ompi_request_t **request,
                          mca_coll_base_module_t *module)
{
    DISPATCH(request, KIND_BARRIER, FORM_NONBLOCKING, .comm = comm);
}

static int enter_barrier_init(ompi_communicator_t *comm, struct ompi_info_t *info,
                              ompi_request_t **request, mca_coll_base_module_t *module)
{
    (void)info;
    DISPATCH(request, KIND_BARRIER, FORM_PERSISTENT, .comm = comm);
}

static int enter_reduce_local(PARAMETERS_ALLREDUCE, mca_coll_base_module_t *module)
{
    DISPATCH(NULL, KIND_REDUCE_LOCAL, FORM_BLOCKING, FIELDS_ALLREDUCE, .comm = MPI_COMM_SELF);
}

/*
 * Open MPI would copy these from our module, but slowly enough to show in MPI_Comm_dup. Each slot
 * counts as a reference to its module, never the last: the communicator's list holds one too.
 */
void entries_install(mca_coll_base_module_t *module, mca_coll_base_comm_coll_t *table)
{
    int taken = 0;
#define INSTALL(slot)                                                                              \
    if (table->coll_##slot##_module != NULL) {                                                     \
        table->coll_##slot##_module->super.obj_reference_count--;                                  \
        table->coll_##slot##_module = module;                                                      \
        table->coll_##slot = enter_##slot;                                                         \
        taken++;                                                                                   \
    }
#define INSTALL_FORMS(name, which, shape) INSTALL(name) INSTALL(i##name) INSTALL(name##_init)
    COLLECTIVES(INSTALL_FORMS)
    INSTALL(ibarrier)
    INSTALL(barrier_init)
    INSTALL(reduce_local)
    table->coll_iallreduce = enter_iallreduce_or_pass;
    module->super.obj_reference_count += taken;
}
