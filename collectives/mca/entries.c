/* Each of these only puts its arguments into a call_t. */
#include "collectives/mca/module.h"

typedef ompi_datatype_t *type_t;

#define EVEN(side) compat_count_t side##_count, type_t side##_type
#define LISTED(side)                                                                               \
    compat_counts_t side##_counts, compat_places_t side##_places, type_t side##_type
#define TYPED(side, places_t)                                                                      \
    compat_counts_t side##_counts, places_t side##_places, const type_t *side##_types
#define BUFFERS const void *send, void *receive

#define AS_EVEN(side) .side = {.buffer = side, .count = (size_t)side##_count, .type = side##_type}
#define ARRAYS(side)                                                                               \
    .counts = COMPAT_FROM_COUNTS(side##_counts), .displacements = COMPAT_FROM_PLACES(side##_places)
#define AS_LISTED(side) .side = {.buffer = side, ARRAYS(side), .type = side##_type}
#define AS_TYPED(side) .side = {.buffer = side, ARRAYS(side), .types = side##_types}
#define AS_ALIKE(from, to, elements)                                                               \
    .send = {.buffer = from, .count = (size_t)(elements), .type = type},                           \
    .receive = {.buffer = to, .count = (size_t)(elements), .type = type}

#define PARAMETERS_ALLREDUCE BUFFERS, compat_count_t count, type_t type, ompi_op_t *op
#define FIELDS_ALLREDUCE AS_ALIKE(send, receive, count), .op = op

#define PARAMETERS_REDUCE PARAMETERS_ALLREDUCE, int root
#define FIELDS_REDUCE FIELDS_ALLREDUCE, .root = root

#define PARAMETERS_REDUCE_SCATTER BUFFERS, compat_counts_t counts, type_t type, ompi_op_t *op
#define FIELDS_REDUCE_SCATTER                                                                      \
    AS_ALIKE(send, receive, 0), .result_counts = COMPAT_FROM_COUNTS(counts), .op = op

#define PARAMETERS_REDUCE_SCATTER_BLOCK PARAMETERS_ALLREDUCE
#define FIELDS_REDUCE_SCATTER_BLOCK FIELDS_ALLREDUCE, .result_count = (size_t)count

#define PARAMETERS_BCAST void *data, compat_count_t count, type_t type, int root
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

#define PARAMETERS_ALLTOALLW                                                                       \
    const void *send, TYPED(send, compat_places_t), void *receive, TYPED(receive, compat_places_t)
#define FIELDS_ALLTOALLW AS_TYPED(send), AS_TYPED(receive)

#define PARAMETERS_NEIGHBOR_ALLTOALLW                                                              \
    const void *send, TYPED(send, compat_wide_places_t), void *receive,                            \
        TYPED(receive, compat_wide_places_t)
#define FIELDS_NEIGHBOR_ALLTOALLW FIELDS_ALLTOALLW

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

/* Barriers have no buffers, but must take their tag or their place in order like other calls. */
static int enter_barrier(ompi_communicator_t *comm, mca_coll_base_module_t *module)
{
    DISPATCH(NULL, KIND_BARRIER, FORM_BLOCKING, .comm = comm);
}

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

void entries_install(coll_module_t *module, mca_coll_base_comm_coll_t *table)
{
#define INSTALL(slot) COMPAT_COLL_INSTALL(table, slot, enter_##slot, &module->super)
#define INSTALL_FORMS(name, which, shape) INSTALL(name) INSTALL(i##name) INSTALL(name##_init)
    COLLECTIVES(INSTALL_FORMS)
    INSTALL(ibarrier)
    INSTALL(barrier_init)
    INSTALL(reduce_local)
    if (module->lower.needs_order) {
        INSTALL(barrier)
    }
}
