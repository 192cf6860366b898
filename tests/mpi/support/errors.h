/* For calls that must fail. */
#ifndef TEST_SUPPORT_ERRORS_H
#define TEST_SUPPORT_ERRORS_H

#include "tests/mpi/support/test.h"

/* Gives comm an error handler that takes note and returns. */
void errors_record(MPI_Comm comm);

/* Checks that a call returned an error of that class, and that the handler saw it once. */
#define CHECK_ERROR(result, class) check_error(result, class, __FILE__, __LINE__)
void check_error(int result, int class, const char *file, int line);

#endif
