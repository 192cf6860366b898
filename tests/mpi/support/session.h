/* Sessions, each with a communicator of all ranks. Open MPI 4.1 has none. */
#ifndef TEST_SUPPORT_SESSION_H
#define TEST_SUPPORT_SESSION_H

#include <mpi.h>

#if OMPI_MAJOR_VERSION >= 5
typedef struct {
    MPI_Session handle;
    MPI_Comm comm;
} session_t;

session_t session_open(const char *tag);

/* After the last open session, it returns once all ranks have ended MPI. */
void session_close(session_t *session);
#endif

#endif
