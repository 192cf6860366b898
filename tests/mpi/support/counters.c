#include "tests/mpi/support/counters.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const char *const names[] = {
    "coll_nccl_pass_calls",   "coll_nccl_shared_calls",        "coll_nccl_nccl_calls",
    "coll_nccl_staged_calls", "coll_nccl_messages_calls",      "coll_nccl_peer_calls",
    "coll_nccl_mapped_bytes", "coll_nccl_device_bytes",        "coll_nccl_pinned_bytes",
    "coll_nccl_comms",        "accelerator_cuda_direct_calls", "osc_cuda_direct_calls",
    "osc_cuda_staged_calls",  "coll_nccl_late_launches"};
/* The first release lacks the messages and peer routes, and Open MPI 4.1 the other two plug-ins. */
enum {
    MESSAGES_ROUTE = 4,
    PEER_ROUTE,
    FIRST_OF_OTHER_PLUGINS = 10
};
static MPI_T_pvar_handle handles[LENGTH(names)];
static MPI_T_pvar_session session;

static void open_variable(int variable)
{
    const char *name = names[variable];
    int index, count, total;
    MPI_T_pvar_get_num(&total);
    for (index = 0; index < total; index++) {
        char found[64];
        int length = sizeof found, continuous;
        if (MPI_T_pvar_get_info(index, found, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                                NULL, &continuous, NULL) != MPI_SUCCESS ||
            strcmp(found, name) != 0)
            continue;
        int error = MPI_T_pvar_handle_alloc(session, index, NULL, &handles[variable], &count);
        if (error == MPI_SUCCESS && !continuous)
            error = MPI_T_pvar_start(session, handles[variable]);
        CHECK(error == MPI_SUCCESS, "cannot start %s: MPI_T error %d", name, error);
        return;
    }
    handles[variable] = MPI_T_PVAR_HANDLE_NULL;
    CHECK(variable >= FIRST_OF_OTHER_PLUGINS || variable == MESSAGES_ROUTE ||
              variable == PEER_ROUTE,
          "MPI_T has no %s: the collectives plug-in is not loaded", name);
}

static void open_variables(void)
{
    int level = MPI_THREAD_SINGLE, started;
    MPI_Initialized(&started);
    if (started) /* Open MPI takes MPI_T's level as the process's own. */
        MPI_Query_thread(&level);
    CHECK(MPI_T_init_thread(level, &level) == MPI_SUCCESS, "MPI_T does not start");
    MPI_T_pvar_session_create(&session);
    for (int variable = 0; variable < LENGTH(names); variable++)
        open_variable(variable);
}

static long read_variable(int variable)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_variables);
    if (handles[variable] == MPI_T_PVAR_HANDLE_NULL)
        return 0;
    unsigned long long value;
    int error = MPI_T_pvar_read(session, handles[variable], &value);
    CHECK(error == MPI_SUCCESS, "cannot read %s: MPI_T error %d", names[variable], error);
    return (long)value;
}

routes_t routes_now(void)
{
    routes_t now = {read_variable(0),
                    read_variable(1),
                    read_variable(2),
                    read_variable(3),
                    read_variable(MESSAGES_ROUTE),
                    read_variable(PEER_ROUTE),
                    0};
    now.gpu = now.shared + now.peer + now.nccl;
    return now;
}

routes_t routes_since(routes_t before)
{
    routes_t now = routes_now();
    return (routes_t){
        now.pass - before.pass,     now.shared - before.shared,     now.nccl - before.nccl,
        now.staged - before.staged, now.messages - before.messages, now.peer - before.peer,
        now.gpu - before.gpu};
}

size_t plugin_level(const char *name)
{
    int variable = 0;
    while (variable < LENGTH(names) && strstr(names[variable], name) == NULL)
        variable++;
    CHECK(variable < LENGTH(names), "no variable is named %s", name);
    return (size_t)read_variable(variable);
}

const char *expected_route(void)
{
    const char *from_runner = getenv("TEST_ROUTE");
    return option_text("route", from_runner ? from_runner : "any");
}

bool expecting_gpu(void)
{
    return expecting_our_kernels() || strcmp(expected_route(), "nccl") == 0 ||
           strcmp(expected_route(), "gpu") == 0;
}

bool expecting_our_kernels(void)
{
    return strcmp(expected_route(), "shared") == 0 || strcmp(expected_route(), "peer") == 0;
}

void check_route(routes_t before, const char *route, long calls, const char *file, int line)
{
    routes_t made = routes_since(before);
    const struct {
        const char *name;
        long calls;
    } totals[] = {{"pass", made.pass},         {"shared", made.shared},
                  {"nccl", made.nccl},         {"staged", made.staged},
                  {"messages", made.messages}, {"peer", made.peer},
                  {"gpu", made.gpu},           {"any", made.gpu + made.staged + made.messages}};
    for (int i = 0; i < LENGTH(totals); i++)
        if (strcmp(totals[i].name, route) == 0 && totals[i].calls == calls)
            return;
    test_fail(file, line,
              "wanted %ld calls by route %s; counted pass %ld, shared %ld, nccl %ld, staged %ld, "
              "messages %ld, peer %ld",
              calls, route, made.pass, made.shared, made.nccl, made.staged, made.messages,
              made.peer);
}
