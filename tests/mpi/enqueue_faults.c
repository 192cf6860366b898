/* What cannot run in stream order is an error at the call, and no kernel waits for good. */
#include "tests/mpi/support/errors.h"
#include "tests/mpi/support/ordered.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static CUstream stream;
static MPI_Comm comm;
static sum_t sum;

static void open_comm(void)
{
    stream = stream_new();
    comm = stream_comm_of(MPI_COMM_WORLD, stream);
    errors_record(comm);
    sum = sum_new(MEMORY_DEVICE, 4 * KIB);
}

static void sum_works(void)
{
    sum_load(&sum, comm, 5);
    CHECK(sum_enqueue(&sum, comm) == MPI_SUCCESS, "a good call was refused");
    CU(cuStreamSynchronize(stream));
    sum_check(&sum);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the type */
static void never_called(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    (void)in, (void)in_out, (void)count, (void)type;
    CHECK(false, "a user's op was run");
}

static void bad_arguments(void)
{
    open_comm();
    char *send = sum.send.data, *receive = sum.receive.data;
    int on_host[4] = {0};
    MPI_Op op;
    MPI_Datatype strided;
    MPI_Op_create(never_called, true, &op);
    MPI_Type_vector(4, 1, 2, MPI_INT, &strided);
    CHECK_ERROR(MPIX_Bcast_enqueue(send, 1, strided, 0, comm), MPI_ERR_TYPE);
    MPI_Type_commit(&strided);
    CHECK_ERROR(MPIX_Bcast_enqueue(send, 1, strided, 0, comm), MPI_ERR_TYPE);
    CHECK_ERROR(MPIX_Bcast_enqueue(send, 1, MPI_DATATYPE_NULL, 0, comm), MPI_ERR_TYPE);
    CHECK_ERROR(MPIX_Bcast_enqueue(send, -1, MPI_INT, 0, comm), MPI_ERR_COUNT);
    CHECK_ERROR(MPIX_Bcast_enqueue(send, 1, MPI_INT, world_size, comm), MPI_ERR_ROOT);
    CHECK_ERROR(MPIX_Bcast_enqueue(on_host, 4, MPI_INT, 0, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPIX_Bcast_enqueue(send, 1 << 28, MPI_INT, 0, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPIX_Allreduce_enqueue(send, receive, 4, MPI_INT, op, comm), MPI_ERR_OP);
    CHECK_ERROR(MPIX_Allreduce_enqueue(send, receive, 4, MPI_FLOAT, MPI_BXOR, comm), MPI_ERR_OP);
    CHECK_ERROR(MPIX_Allreduce_enqueue(send, receive, 4, MPI_LONG_DOUBLE, MPI_SUM, comm),
                MPI_ERR_OP);
    CHECK_ERROR(MPIX_Allreduce_enqueue(send, send + 4, 4, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPIX_Allgather_enqueue(send, 2, MPI_INT, receive, 1, MPI_INT, comm), MPI_ERR_COUNT);
    CHECK_ERROR(MPIX_Neighbor_alltoallv_enqueue(send, on_host, on_host, MPI_INT, receive, on_host,
                                                on_host, MPI_INT, comm),
                MPI_ERR_TOPOLOGY);
    if (option_number("nccl", 0)) {
        CHECK_ERROR(MPIX_Allreduce_enqueue(send, receive, 4, MPI_INT, MPI_BXOR, comm), MPI_ERR_OP);
        CHECK_ERROR(MPIX_Alltoall_enqueue(MPI_IN_PLACE, 0, MPI_INT, receive, 1, MPI_INT, comm),
                    MPI_ERR_BUFFER);
    }
    sum_works();
    MPI_Type_free(&strided);
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
}

static void bad_streams(void)
{
    MPI_Info info;
    MPIX_Stream made;
    errors_record(MPI_COMM_SELF);
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "hipStream_t");
    CHECK_ERROR(MPIX_Stream_create(info, &made), MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "type", "cudaStream_t");
    CHECK_ERROR(MPIX_Stream_create(info, &made), MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "value", "0x7f0000000000ff");
    CHECK_ERROR(MPIX_Stream_create(info, &made), MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);

    /* As in MPICH, a stream need not be a GPU's. */
    CHECK(MPIX_Stream_create(MPI_INFO_NULL, &made) == MPI_SUCCESS, "no plain stream");
    MPIX_Stream_comm_create(MPI_COMM_WORLD, world_rank ? made : MPIX_STREAM_NULL, &comm);
    errors_record(comm);
    CHECK_ERROR(MPIX_Bcast_enqueue(NULL, 0, MPI_INT, 0, comm), MPI_ERR_COMM);
    sum_once(comm, MEMORY_DEVICE, 16, NULL);
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&made);
    CHECK_ERROR(MPIX_Stream_free(&made), MPI_ERR_ARG);
    MPIX_Comm_get_stream(MPI_COMM_WORLD, 0, &made);
    CHECK(made == MPIX_STREAM_NULL, "the world has a stream");
}

static void works(void)
{
    open_comm();
    sum_works();
    MPI_Comm_free(&comm);
}

static void only_blocks(void)
{
    open_comm();
    capture_begin(stream);
    CHECK_ERROR(sum_enqueue(&sum, comm), MPI_ERR_UNSUPPORTED_OPERATION);
    CU(cuGraphExecDestroy(capture_end(stream)));
    sum_works();
    MPI_Comm_free(&comm);
}

/* The stream ends, the next call tells why, and a new communicator works. */
static void check_failure(bool took_part)
{
    CU(cuStreamSynchronize(stream));
    if (took_part)
        CHECK_ERROR(MPIX_Bcast_enqueue(NULL, 0, MPI_INT, 0, comm), MPI_ERR_OTHER);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&comm);
    works();
}

static void rank_stays_away(void)
{
    open_comm();
    for (int i = 0; world_rank != 1 && i < 3; i++)
        sum_enqueue(&sum, comm);
    check_failure(world_rank != 1);
}

/* With coll_nccl_fail_after=1, the others give up on it after 11 seconds. */
static void rank_frees_late(void)
{
    open_comm();
    sum_works();
    if (world_rank == 1)
        sleep(15);
    double start = MPI_Wtime();
    MPI_Comm_free(&comm);
    CHECK(MPI_Wtime() - start < (world_rank == 1 ? 5 : 14), "MPI_Comm_free waited too long");
    works();
}

static size_t thread_count(void)
{
    glob_t tasks = {0};
    glob("/proc/self/task/*", GLOB_NOSORT, NULL, &tasks);
    size_t count = tasks.gl_pathc;
    globfree(&tasks);
    return count;
}

/* One thread watches them all, also after others have been freed. */
static void many_communicators(void)
{
    MPI_Comm others[20];
    open_comm();
    size_t threads = thread_count();
    for (int i = 0; i < LENGTH(others); i++)
        others[i] = stream_comm_of(MPI_COMM_WORLD, stream);
    CHECK(thread_count() < threads + LENGTH(others) / 2, "they took %zu threads",
          thread_count() - threads);
    for (int i = 0; i < LENGTH(others); i++)
        MPI_Comm_free(&others[i * 7 % LENGTH(others)]);
    if (world_rank != 1)
        sum_enqueue(&sum, comm);
    check_failure(world_rank != 1);
}

static void sizes_differ(void)
{
    open_comm();
    if (option_number("fatal", 0))
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    if (world_rank == 1)
        sum.count = option_number("halve", 0) ? sum.count / 2 : sum.count - 1;
    sum_enqueue(&sum, comm);
    check_failure(true);
}

static void captures_differ(void)
{
    open_comm();
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    if (world_rank == 0)
        capture_begin(stream);
    sum_enqueue(&sum, comm);
    if (world_rank == 0)
        CU(cuGraphLaunch(capture_end(stream), stream));
    CU(cuStreamSynchronize(stream));
    CHECK(false, "a call ended that cannot");
}

/* Under ULFM, so that the job goes on, and with no time limit. */
static void rank_dies(void)
{
    open_comm();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    sum_works();
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1)
        raise(SIGKILL);
    sum_enqueue(&sum, comm);
    CU(cuStreamSynchronize(stream));
    CHECK(sum_enqueue(&sum, comm) == MPI_ERR_OTHER, "the death went unnoticed");
    puts("the kernel has ended");
    MPI_Comm_free(&comm);
}

static void no_plugin(void)
{
    MPI_Info info;
    MPIX_Stream made;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &stream, sizeof(CUstream));
    MPIX_Stream_create(info, &made);
    errors_record(MPI_COMM_WORLD);
    CHECK_ERROR(MPIX_Stream_comm_create(MPI_COMM_WORLD, made, &comm),
                MPI_ERR_UNSUPPORTED_OPERATION);
    MPIX_Stream_free(&made);
    MPI_Info_free(&info);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"bad-arguments", bad_arguments},
                                        {"bad-streams", bad_streams},
                                        {"works", works},
                                        {"only-blocks", only_blocks},
                                        {"rank-stays-away", rank_stays_away},
                                        {"rank-frees-late", rank_frees_late},
                                        {"many", many_communicators},
                                        {"sizes-differ", sizes_differ},
                                        {"captures-differ", captures_differ},
                                        {"rank-dies", rank_dies},
                                        {"no-plugin", no_plugin}};
    return test_main(argc, argv, cases, LENGTH(cases));
}
