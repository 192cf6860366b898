#include "onesided/wire.h"

#include "runtime/util/help.h"

#include "ompi/communicator/communicator.h"
#include "ompi/errhandler/errcode-internal.h"
#include "ompi/errhandler/errcode.h"
#include "ompi/runtime/mpiruntime.h"

#include <stdlib.h>

void wire_abort(int error)
{
    onc_help(onc_runtime_topics(), "window failed", onc_hostname(),
             ompi_mpi_errnum_get_string(ompi_errcode_get_mpi_code(error)));
    ompi_mpi_abort(MPI_COMM_WORLD, MPI_ERR_OTHER);
    abort();
}
