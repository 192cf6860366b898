#include "tools/bench/worker/routes.h"

#include "tools/bench/worker/job.h"

#include <link.h>
#include <stdio.h>
#include <string.h>

/* An earlier release, which --release may name, can lack the first two of these. */
static const char *const routes[] = {"peer", "messages", "staged", "nccl", "shared", "pass"};
static MPI_T_pvar_session session;
static bool counting;

static int find_plugin_library(struct dl_phdr_info *library, size_t size, void *path)
{
    (void)size;
    static const char prefix[] = "libompi_nccl_";
    if (strncmp(basename(library->dlpi_name), prefix, sizeof prefix - 1) != 0)
        return 0;
    *(const char **)path = library->dlpi_name;
    return 1;
}

const char *plugin_library(void)
{
    const char *path = NULL;
    dl_iterate_phdr(find_plugin_library, (void *)&path);
    return path;
}

void routes_start(void)
{
    counting = plugin_library() != NULL;
    if (!counting)
        return;
    int level; /* Open MPI takes MPI_T's as the process's own. */
    MPI_Query_thread(&level);
    MPI_T_init_thread(level, &level);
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

static bool has_counter(const char *name)
{
    int unused;
    return MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &unused) == MPI_SUCCESS;
}

const char *route_of(entry_t *entry)
{
    if (!counting || !entry->method->calls_mpi)
        return "-";
    unsigned long long before[COUNT_OF(routes)], after[COUNT_OF(routes)];
    MPI_T_pvar_handle handles[COUNT_OF(routes)];
    size_t first = !has_counter("coll_nccl_peer_calls") + !has_counter("coll_nccl_messages_calls");
    starting_line();
    for (size_t i = first; i < COUNT_OF(routes); i++) {
        handles[i] = start_counter(routes[i]);
        MPI_T_pvar_read(session, handles[i], &before[i]);
    }
    entry->method->run(entry);
    for (size_t i = first; i < COUNT_OF(routes); i++) {
        MPI_T_pvar_read(session, handles[i], &after[i]);
        MPI_T_pvar_handle_free(session, &handles[i]);
    }
    /* In this order, because a staged call may make host calls of its own. */
    for (size_t i = first; i < COUNT_OF(routes); i++)
        if (after[i] > before[i])
            return routes[i];
    return "-";
}
