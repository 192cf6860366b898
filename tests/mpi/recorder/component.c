/* coll/recorder lies below the plug-in and above tuned and libnbc, as coll/ucc does. It notes the
 * blocking and nonblocking collectives that reach it, and passes them on. */
#include "ompi_config.h"

#include "compat/counts.h"
#include "tests/mpi/recorder/record.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/coll.h"

#include <stdio.h>

enum {
    PRIORITY = 75
};

typedef struct {
    mca_coll_base_module_t super;
    mca_coll_base_comm_coll_t lower;
} recorder_t;

static OBJ_CLASS_INSTANCE(recorder_t, mca_coll_base_module_t, NULL, NULL);

record_t mca_coll_recorder_record;

static void note(MPI_Comm comm, const char *name)
{
    record_t *record = &mca_coll_recorder_record;
    if (comm == record->comm && record->count++ < MOST_RECORDED)
        snprintf(record->calls[record->count - 1].name, sizeof record->calls[0].name, "%s", name);
}

/* Open MPI's own nonblocking calls, which it makes in no fixed order, are on one int. */
#define ONE_INT (count == 1 && type == MPI_INT)

// clang-format off
#define REDUCING (const void *send, void *receive, compat_count_t count, MPI_Datatype type, MPI_Op op,), \
    (send, receive, count, type, op,)
#define EVEN(side) compat_count_t side##_count, MPI_Datatype side##_type
#define UNEVEN(side) compat_counts_t side##_counts, compat_places_t side##_places, \
    MPI_Datatype side##_type
#define TYPED(side) compat_counts_t side##_counts, compat_places_t side##_places, \
    MPI_Datatype const *side##_type
#define PASS_EVEN(side) side, side##_count, side##_type
#define PASS_UNEVEN(side) side, side##_counts, side##_places, side##_type
#define PASS_TYPED PASS_UNEVEN
#define MOVING(from, to) (const void *send, from(send), void *receive, to(receive),), \
    (PASS_##from(send), PASS_##to(receive),)
#define ROOTED(from, to) (const void *send, from(send), void *receive, to(receive), int root,), \
    (PASS_##from(send), PASS_##to(receive), root,)

/* Each name, whether its nonblocking call is left out, its parameters and its arguments. */
#define COLLECTIVES(X) \
    X(allgather, false, MOVING(EVEN, EVEN)) \
    X(allgatherv, false, MOVING(EVEN, UNEVEN)) \
    X(allreduce, ONE_INT, REDUCING) \
    X(alltoall, false, MOVING(EVEN, EVEN)) \
    X(alltoallv, false, MOVING(UNEVEN, UNEVEN)) \
    X(alltoallw, false, MOVING(TYPED, TYPED)) \
    X(barrier, false, (), ()) \
    X(bcast, ONE_INT, (void *data, compat_count_t count, MPI_Datatype type, int root,), \
      (data, count, type, root,)) \
    X(exscan, false, REDUCING) \
    X(gather, false, ROOTED(EVEN, EVEN)) \
    X(gatherv, false, ROOTED(EVEN, UNEVEN)) \
    X(reduce, ONE_INT, \
      (const void *send, void *receive, compat_count_t count, MPI_Datatype type, MPI_Op op, int root,), \
      (send, receive, count, type, op, root,)) \
    X(reduce_scatter, false, \
      (const void *send, void *receive, compat_counts_t counts, MPI_Datatype type, MPI_Op op,), \
      (send, receive, counts, type, op,)) \
    X(reduce_scatter_block, false, REDUCING) \
    X(scan, false, REDUCING) \
    X(scatter, false, ROOTED(EVEN, EVEN)) \
    X(scatterv, false, ROOTED(UNEVEN, EVEN))

#define LIST(...) __VA_ARGS__
#define DEFINE_FORMS(name, left_out, parameters, arguments) \
    static int name(LIST parameters MPI_Comm comm, mca_coll_base_module_t *module) \
    { \
        const mca_coll_base_comm_coll_t *lower = &((recorder_t *)module)->lower; \
        note(comm, __func__); \
        return lower->coll_##name(LIST arguments comm, lower->coll_##name##_module); \
    } \
    static int i##name(LIST parameters MPI_Comm comm, MPI_Request *request, \
                       mca_coll_base_module_t *module) \
    { \
        const mca_coll_base_comm_coll_t *lower = &((recorder_t *)module)->lower; \
        if (!(left_out)) \
            note(comm, __func__); \
        return lower->coll_i##name(LIST arguments comm, request, lower->coll_i##name##_module); \
    }
#define DEFINE(...) DEFINE_FORMS(__VA_ARGS__)
#if OMPI_MAJOR_VERSION >= 6
#define TAKE(name) comm->c_coll->coll_##name = name; comm->c_coll->coll_##name##_module = module;
#else
#define TAKE(name) module->coll_##name = name;
#endif
#define INSTALL(name, ...) TAKE(name) TAKE(i##name)
// clang-format on

COLLECTIVES(DEFINE)

static int enable(mca_coll_base_module_t *module, ompi_communicator_t *comm)
{
    ((recorder_t *)module)->lower = *comm->c_coll;
    COLLECTIVES(INSTALL)
    return OMPI_SUCCESS;
}

static mca_coll_base_module_t *query(ompi_communicator_t *comm, int *priority)
{
    recorder_t *recorder = OMPI_COMM_IS_INTRA(comm) ? OBJ_NEW(recorder_t) : NULL;
    if (!recorder)
        return NULL;
    recorder->super.coll_module_enable = enable;
    *priority = PRIORITY;
    return &recorder->super;
}

static int start(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    return OMPI_SUCCESS;
}

mca_coll_base_component_t mca_coll_recorder_component = {
    .collm_version =
        {
            COMPAT_COLL_VERSION,
            .mca_component_name = "recorder",
        },
    .collm_init_query = start,
    .collm_comm_query = query,
};
