#include "compat/lifetime.h"

#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"

#if OMPI_MAJOR_VERSION >= 5
#include "ompi/instance/instance.h"

void compat_at_finalize(void (*function)(void))
{
    ompi_mpi_instance_append_finalize(function);
}

#else

static int call_function(MPI_Comm comm, int keyval, void *function, void *unused)
{
    (void)comm, (void)keyval, (void)unused;
    ((void (*)(void))function)();
    return MPI_SUCCESS;
}

void compat_at_finalize(void (*function)(void))
{
    int keyval = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call_function, &keyval, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, (void *)function);
    PMPI_Comm_free_keyval(&keyval);
}

#endif

/* Sessions end without a fence. */
bool compat_ranks_finalize_together(void)
{
    return ompi_mpi_state == OMPI_MPI_STATE_INIT_COMPLETED && !ompi_async_mpi_finalize;
}

/* Open MPI frees a failed request and then asks its communicator for the error handler. */
void compat_keep_communicator_of_failed(const ompi_request_t *request)
{
    ompi_communicator_t *comm = request->req_mpi_object.comm;
    if (request->req_status.MPI_ERROR != MPI_SUCCESS &&
        ((opal_object_t *)comm)->obj_reference_count == 1) {
        OBJ_RETAIN(comm);
    }
}
