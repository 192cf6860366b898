/*
 * If one rank starts MPI again before another has ended it, PMIx counts the other's leaving as its
 * part in the new exchange of addresses, and Open MPI goes on with stale ones. So ranks wait for
 * each other in between, by a lock on the job's folder that each shares while it has a session.
 */
#include "tests/mpi/support/session.h"

#include "tests/mpi/support/test.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#if OMPI_MAJOR_VERSION >= 5
static int open_sessions, job_folder;

session_t session_open(const char *tag)
{
    session_t session;
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session.handle);
    if (open_sessions++ == 0) {
        const char *path = getenv("PMIX_SERVER_TMPDIR");
        job_folder = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        CHECK(flock(job_folder, LOCK_SH) == 0, "cannot lock the job's folder");
    }
    MPI_Group_from_session_pset(session.handle, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session.comm);
    MPI_Group_free(&group);
    return session;
}

void session_close(session_t *session)
{
    MPI_Comm_free(&session->comm);
    MPI_Session_finalize(&session->handle);
    if (--open_sessions == 0) {
        /* This gives up the shared lock before it waits. */
        CHECK(flock(job_folder, LOCK_EX) == 0, "cannot lock the job's folder");
        close(job_folder);
    }
}
#endif
