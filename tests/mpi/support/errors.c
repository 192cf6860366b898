#include "tests/mpi/support/errors.h"

static int handled, last_handled;

static void record(MPI_Comm *comm, int *error, ...)
{
    (void)comm;
    handled++;
    last_handled = *error;
}

void errors_record(MPI_Comm comm)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(record, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
}

void check_error(int result, int class, const char *file, int line)
{
    char found[MPI_MAX_ERROR_STRING], wanted[MPI_MAX_ERROR_STRING];
    int found_class, length;
    MPI_Error_class(result, &found_class);
    MPI_Error_string(result, found, &length);
    MPI_Error_string(class, wanted, &length);
    if (found_class != class)
        test_fail(file, line, "the call gave \"%s\", not \"%s\"", found, wanted);
    if (handled != 1 || last_handled != result)
        test_fail(file, line, "the error handler ran %d times", handled);
    handled = 0;
}
