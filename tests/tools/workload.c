/* Known sequences of collectives, for the tests of reports, traces and counters. */
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/memory.h"
#include "tests/mpi/support/session.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum {
    COUNT = 1024,
    BYTES = COUNT * sizeof(float),
    THREADS = 4
};

/* Tells the test on which line a call is. */
#define AT(name, call) (printf("site %s %d\n", name, __LINE__), (call))

static int sum(void *data, MPI_Op op, MPI_Comm comm)
{
    /* Using the result keeps the compiler from making this a jump, which leaves no frame. */
    return MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_FLOAT, op, comm) != MPI_SUCCESS;
}

static void keep_right(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)left, (void)right, (void)count, (void)type;
}

static void routes(void)
{
    static float host[COUNT];
    buffer_t buffer = buffer_new(MEMORY_DEVICE, BYTES);
    void *data = buffer.data;
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Op user;
    MPI_Op_create(keep_right, 0, &user);
    for (int i = 0; i < 10; i++)
        AT("sum", MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_FLOAT, MPI_SUM, world));
    for (int i = 0; i < 3; i++)
        AT("user", MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_FLOAT, user, world));
    for (int i = 0; i < 2; i++)
        AT("host", MPI_Bcast(host, COUNT, MPI_FLOAT, 0, world));
    MPI_Op_free(&user);
    buffer_free(&buffer);
}

static void messages(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 4 * MIB);
    if (world_rank == 0) {
        AT("large", MPI_Send(buffer.data, 4 * MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
        AT("small", MPI_Send(buffer.data, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
    }
    for (int i = 0; world_rank == 1 && i < 2; i++)
        MPI_Recv(buffer.data, 4 * MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    buffer_free(&buffer);
}

static void send_behind_kernel(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, MIB);
    hold_t *hold = hold_new();
    for (int i = 0; world_rank == 1 && i < 2; i++)
        MPI_Recv(buffer.data, MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 0) {
        /* The first send loads kernels, which would outlast the held one. */
        MPI_Send(buffer.data, MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        hold_briefly(hold, NULL);
        AT("held", MPI_Send(buffer.data, MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
        hold_release(hold);
    }
    hold_free(hold);
    buffer_free(&buffer);
}

static void window(void)
{
    buffer_t exposed = buffer_new(MEMORY_DEVICE, MIB), own = buffer_new(MEMORY_DEVICE, MIB);
    MPI_Win win;
    MPI_Win_create(exposed.data, MIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    if (world_rank == 0) {
        AT("put", MPI_Put(own.data, KIB, MPI_BYTE, 1, 0, KIB, MPI_BYTE, win));
        AT("fetch", MPI_Fetch_and_op(own.data, own.data + KIB, MPI_INT, 1, KIB, MPI_SUM, win));
    }
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    buffer_free(&exposed);
    buffer_free(&own);
}

static void overlap(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 3 * (size_t)BYTES);
    MPI_Request requests[3];
    MPI_Comm_set_name(MPI_COMM_WORLD, "a \"b\"\\\n\033\xff\xc3\xa9");
    /* The others start late, so that all of rank 0's calls are open at once. */
    if (world_rank != 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < LENGTH(requests); i++)
        MPI_Iallreduce(MPI_IN_PLACE, buffer.data + i * BYTES, COUNT, MPI_FLOAT, MPI_SUM,
                       MPI_COMM_WORLD, &requests[i]);
    for (int peer = 1; world_rank == 0 && peer < world_size; peer++)
        MPI_Send(NULL, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
    sum(buffer.data, MPI_SUM, MPI_COMM_WORLD);
    buffer_free(&buffer);
}

/* Rank 1 is killed while rank 0 waits for it. */
static void crash(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, BYTES);
    MPI_Request request;
    sum(buffer.data, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank == 1) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    AT("stuck", MPI_Ibcast(buffer.data, COUNT, MPI_FLOAT, 1, MPI_COMM_WORLD, &request));
    MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void *sum_often(void *comm)
{
    float host[COUNT] = {0};
    for (int i = 0; i < 25; i++)
        sum(host, MPI_SUM, comm);
    return NULL;
}

static void threads(void)
{
    pthread_t thread[THREADS];
    MPI_Comm comm[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comm[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread[i], NULL, sum_often, comm[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(thread[i], NULL);
        MPI_Comm_free(&comm[i]);
    }
}

static void spawn(void)
{
    static float host[COUNT];
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(program_invocation_name, (char *[]){"spawn", NULL}, 2, MPI_INFO_NULL, 0,
                       MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    AT("scan", MPI_Scan(MPI_IN_PLACE, host, COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD));
    MPI_Comm_disconnect(&other);
}

static void flood(void)
{
    float value = 0;
    for (long i = option_number("calls", 0); i > 0; i--)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

/* Prints rank 0's counters, which run for the first of two rounds of `routes`. */
static void counters(void)
{
    enum {
        MOST = 64
    };
    struct {
        char name[MOST];
        MPI_Datatype type;
        MPI_T_pvar_handle handle;
        int count;
    } found[MOST], *last = found;
    int level, total;
    MPI_T_pvar_session session;
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &level);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_get_num(&total);
    for (int index = 0, length = MOST; index < total; index++, length = MOST) {
        if (MPI_T_pvar_get_info(index, last->name, &length, NULL, NULL, &last->type, NULL, NULL,
                                NULL, NULL, NULL, NULL, NULL) == MPI_SUCCESS &&
            strstr(last->name, "coll_nccl_") &&
            MPI_T_pvar_handle_alloc(session, index, NULL, &last->handle, &last->count) == 0)
            last++;
    }
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    routes();
    MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES);
    routes();
    while (world_rank == 0 && last-- > found) {
        union {
            double real;
            unsigned long long whole;
        } values[MOST];
        MPI_T_pvar_read(session, last->handle, values);
        for (int i = 0; i < last->count; i++)
            printf("counter %s %.9f\n", last->name,
                   last->type == MPI_DOUBLE ? values[i].real : (double)values[i].whole);
    }
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

#if OMPI_MAJOR_VERSION >= 5
static void one_session(void)
{
    static float host[COUNT];
    session_t session = session_open("workload");
    AT("scan", MPI_Scan(MPI_IN_PLACE, host, COUNT, MPI_FLOAT, MPI_SUM, session.comm));
    session_close(&session);
}
#endif

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"routes", routes},           {"overlap", overlap},   {"crash", crash},
        {"threads", threads},         {"spawn", spawn},       {"flood", flood},
        {"counters", counters},       {"messages", messages}, {"window", window},
        {"held", send_behind_kernel},
    };
    test_setup(argc, argv);
#if OMPI_MAJOR_VERSION >= 5
    if (option_number("sessions", 0)) {
        one_session();
        one_session();
        return 0;
    }
#endif
    test_start(argc, argv, MPI_THREAD_MULTIPLE);
    test_run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
