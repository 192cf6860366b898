#include "tools/bench/worker/routes.h"

#include "tools/bench/worker/job.h"

#include <dlfcn.h>
#include <stdio.h>

static const char *const routes[] = {"staged", "nccl", "shared", "pass"};
static MPI_T_pvar_session session;
static bool counting;

bool plugins_are_loaded(void)
{
    return dlopen("libompi_nccl_common.so", RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

void routes_start(void)
{
    counting = plugins_are_loaded();
    if (!counting)
        return;
    int provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
}

/* The plug-in counts while a handle exists, which takes time, so none outlives its call. */
static MPI_T_pvar_handle start_counter(const char *route)
{
    char name[64];
    int index, count;
    MPI_T_pvar_handle handle;
    snprintf(name, sizeof name, "coll_nccl_%s_calls", route);
    if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) != MPI_SUCCESS ||
        MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) != MPI_SUCCESS)
        fail("there is no MPI_T counter %s; see what 'ompi-nccl doctor' says", name);
    MPI_T_pvar_start(session, handle);
    return handle;
}

void routes_stop(void)
{
    if (!counting)
        return;
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

const char *route_of(entry_t *entry)
{
    if (!counting || !entry->method->calls_mpi)
        return "-";
    unsigned long long before[COUNT_OF(routes)], after[COUNT_OF(routes)];
    MPI_T_pvar_handle handles[COUNT_OF(routes)];
    starting_line();
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        handles[i] = start_counter(routes[i]);
        MPI_T_pvar_read(session, handles[i], &before[i]);
    }
    entry->method->run(entry);
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        MPI_T_pvar_read(session, handles[i], &after[i]);
        MPI_T_pvar_handle_free(session, &handles[i]);
    }
    /* In this order, because a staged call may make host calls of its own. */
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (after[i] > before[i])
            return routes[i];
    return "-";
}
