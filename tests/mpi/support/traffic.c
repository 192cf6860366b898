#include "tests/mpi/support/traffic.h"

#include "tests/mpi/support/counters.h"

#include <stdlib.h>

static MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;

static MPI_T_pvar_handle start_monitor(const char *name)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_SIZE, &index) == MPI_SUCCESS &&
              MPI_T_pvar_handle_alloc(session, index, &comm, &handle, &count) == MPI_SUCCESS &&
              MPI_T_pvar_start(session, handle) == MPI_SUCCESS,
          "cannot start %s", name);
    return handle;
}

static long total_of(MPI_T_pvar_handle monitor)
{
    long total = 0;
    size_t *by_peer = test_allocate((size_t)world_size, sizeof *by_peer);
    MPI_T_pvar_read(session, monitor, by_peer);
    for (int peer = 0; peer < world_size; peer++)
        total += (long)by_peer[peer];
    free(by_peer);
    return total;
}

traffic_t traffic_now(void)
{
    static MPI_T_pvar_handle messages, bytes;
    if (session == MPI_T_PVAR_SESSION_NULL) {
        routes_now();
        MPI_T_pvar_session_create(&session);
        messages = start_monitor("pml_monitoring_messages_count");
        bytes = start_monitor("pml_monitoring_messages_size");
    }
    return (traffic_t){total_of(messages), total_of(bytes)};
}

traffic_t traffic_since(traffic_t before)
{
    traffic_t now = traffic_now();
    return (traffic_t){now.messages - before.messages, now.bytes - before.bytes};
}
