/* NCCL's results, refusals and ways to hang. */
#include "tests/sim/check/support.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

/* Needs several turns of a mailbox. */
static const size_t many = 700001;

static ncclResult_t join(ncclComm_t *comm, int blocking)
{
    ncclUniqueId id;
    OK(ncclGetUniqueId(&id));
    share_from_first_rank(&id, sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    config.splitShare = 1;
    return ncclCommInitRankConfig(comm, ranks, id, rank, &config);
}

static ncclComm_t new_comm(int device)
{
    ncclComm_t comm;
    start_cuda(device);
    OK(join(&comm, 1));
    return comm;
}

static ncclResult_t state_after(ncclComm_t comm, ncclResult_t passing)
{
    ncclResult_t state;
    while (ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == passing) {
        sched_yield();
    }
    return state;
}

static ncclResult_t sum(CUdeviceptr buffer, size_t count, ncclComm_t comm, CUstream stream)
{
    return ncclAllReduce((void *)buffer, (void *)buffer, count, ncclInt32, ncclSum, comm, stream);
}

static void expect_share(CUdeviceptr buffer, int share, unsigned value)
{
    ck_assert_uint_eq(word_at(buffer + share * many * 4), value);
    ck_assert_uint_eq(word_at(buffer + (share + 1) * many * 4 - 4), value);
}

PARALLEL_TEST(collectives_give_the_right_answers, 3)
{
    ncclComm_t comm = new_comm(rank);
    void *input = (void *)new_words(3 * many, rank + 2);
    const CUdeviceptr output = new_words(3 * many, 0);
    OK(ncclReduce(input, (void *)output, many, ncclUint32, ncclProd, 1, comm, NULL));
    expect_share(output, 0, rank == 1 ? 24 : 0);
    OK(ncclBroadcast(input, (void *)output, many, ncclUint32, 2, comm, NULL));
    expect_share(output, 0, 4);
    OK(ncclAllGather(input, (void *)output, many, ncclUint32, comm, NULL));
    OK(ncclGroupStart());
    OK(ncclReduceScatter((void *)output, input, many, ncclUint32, ncclSum, comm, NULL));
    OK(sum((CUdeviceptr)input + many * 4, many, comm, NULL));
    OK(ncclGroupEnd());
    expect_share(output, 2, 4);
    expect_share((CUdeviceptr)input, 0, 3 * (rank + 2));
    expect_share((CUdeviceptr)input, 1, 9);
    COUNTS(SIM_NCCL_MESSAGES, 5);
    COUNTS(SIM_NCCL_BYTES, 5 * many * 4);
    OK(ncclCommFinalize(comm));
    OK(ncclCommDestroy(comm));
    COUNTS(SIM_LIVE_NCCL_COMMS, 0);
}

PARALLEL_TEST(grouped_sends_reach_every_rank_and_the_sender, 3)
{
    ncclComm_t comm = new_comm(rank);
    void *input = (void *)new_words(many, rank);
    const CUdeviceptr output = new_buffer(3 * many * 4);
    GIVES(ncclSend(input, many, ncclInt32, rank, comm, NULL), ncclInvalidUsage);
    OK(ncclGroupStart());
    for (int peer = 0; peer < ranks; peer++) {
        OK(ncclSend(input, many, ncclInt32, peer, comm, NULL));
        OK(ncclRecv((void *)(output + peer * many * 4), many, ncclInt32, peer, comm, NULL));
    }
    OK(ncclGroupEnd());
    for (int peer = 0; peer < ranks; peer++) {
        expect_share(output, peer, peer);
    }
}

PARALLEL_TEST(min_drops_a_nan_and_unknown_types_are_refused, 2)
{
    ncclComm_t comm = new_comm(rank);
    const unsigned one_and_nan[] = {0x3c007e00, 0x7e003c00};
    void *halves = (void *)new_words(1, one_and_nan[rank]);
    GIVES(ncclAllReduce(halves, halves, 1, ncclNumTypes, ncclMin, comm, NULL), ncclInvalidArgument);
    GIVES(ncclAllReduce(halves, halves, 1, ncclHalf, ncclNumOps, comm, NULL), ncclInvalidArgument);
    OK(ncclAllReduce(halves, halves, 2, ncclHalf, ncclMin, comm, NULL));
    ck_assert_uint_eq(word_at((CUdeviceptr)halves), 0x3c003c00);
}

PARALLEL_TEST(ranks_share_a_gpu_only_under_different_host_ids, 2)
{
    ncclComm_t comm;
    start_cuda(0);
    GIVES(join(&comm, 1), ncclInvalidUsage);
    setenv("NCCL_HOSTID", rank == 0 ? "a" : "b", 1);
    OK(join(&comm, 1));
    ck_assert_uint_eq(used_bytes(), 2 * (216 * MIB));
    barrier();
}

PARALLEL_TEST(many_hosts_can_join, 64)
{
    setenv("NCCL_HOSTID", (char[]){(char)('0' + rank), 0}, 1);
    ncclComm_t comm = new_comm(0);
    const size_t count = 10001;
    const CUdeviceptr buffer = new_words(count, rank);
    OK(sum(buffer, count, comm, NULL));
    ck_assert_uint_eq(word_at(buffer + (count - 1) * 4), 63 * 64 / 2);
}

PARALLEL_TEST(nonblocking_calls_must_be_polled, 2)
{
    ncclComm_t comm;
    start_cuda(rank);
    const CUdeviceptr buffer = new_words(1, 1);
    GIVES(join(&comm, 0), ncclInProgress);
    capture_messages();
    GIVES(sum(buffer, 1, comm, NULL), ncclInvalidArgument);
    OK(state_after(comm, ncclInProgress));
    GIVES(sum(buffer, 1, comm, NULL), ncclInProgress);
    ck_assert_uint_eq(word_at(buffer), 1);
    OK(state_after(comm, ncclInProgress));
    ck_assert_uint_eq(word_at(buffer), 2);
}

PARALLEL_TEST(a_failed_operation_holds_its_stream_until_the_abort, 2)
{
    setenv("NCCL_HOSTID", rank == 0 ? "a" : "b", 1);
    ncclComm_t comm = new_comm(0);
    sim_control()->fail("ncclOperation", 1, rank == 0, SIM_USUAL_ERROR);
    OK(sum(new_words(1, 1), 1, comm, NULL));
    const ncclResult_t expected = rank == 0 ? ncclSystemError : ncclRemoteError;
    GIVES(state_after(comm, ncclSuccess), expected);
    GIVES(cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
    OK(ncclCommAbort(comm));
    OK(cuStreamSynchronize(NULL));
}

PARALLEL_TEST(inconsistent_launch_orders_deadlock, 2)
{
    ncclComm_t comms[] = {new_comm(rank), new_comm(rank)};
    CUstream streams[] = {new_stream(CU_STREAM_NON_BLOCKING), new_stream(CU_STREAM_NON_BLOCKING)};
    const CUdeviceptr buffer = new_words(1, 1);
    OK(sum(buffer, 1, comms[0], NULL));
    OK(sum(buffer, 1, comms[1], NULL));
    ck_assert_uint_eq(word_at(buffer), 4);
    OK(sum(buffer, 1, comms[rank], streams[0]));
    OK(sum(buffer, 1, comms[!rank], streams[1]));
    usleep(100 * 1000);
    GIVES(cuStreamQuery(streams[0]), CUDA_ERROR_NOT_READY);
    GIVES(cuStreamQuery(streams[1]), CUDA_ERROR_NOT_READY);
    barrier();
    OK(cuDevicePrimaryCtxReset(rank));
}

PARALLEL_TEST(only_the_primary_context_is_served, 1)
{
    CUcontext own;
    ncclComm_t comm = new_comm(0);
    OK(cuCtxCreate(&own, NULL, 0, 0));
    GIVES(sum(new_buffer(4), 1, comm, new_stream(0)), ncclUnhandledCudaError);
}

static ncclUniqueId lonely_id;

static void join_alone(void)
{
    ncclComm_t comm;
    setenv("NCCL_COMM_BLOCKING", "0", 1);
    GIVES(ncclCommInitRank(&comm, 2, lonely_id, 0), ncclInProgress);
    OK(access(lonely_id.internal, F_OK));
}

TEST(an_unfinished_set_up_leaves_no_file)
{
    OK(ncclGetUniqueId(&lonely_id));
    run_ranks(join_alone, 1);
    GIVES(access(lonely_id.internal, F_OK), -1);
}

static void sum_different_counts(void)
{
    ncclComm_t comm = new_comm(rank);
    OK(sum(new_buffer(8), rank + 1, comm, NULL));
    cuCtxSynchronize();
}

FATAL_TEST(mismatched_sizes_abort, SIGABRT, "NCCL operations do not match")
{
    run_ranks(sum_different_counts, 2);
}

static void swap_in_place(void)
{
    ncclComm_t comm = new_comm(rank);
    void *buffer = (void *)new_buffer(4);
    OK(ncclGroupStart());
    OK(ncclSend(buffer, 1, ncclInt32, !rank, comm, NULL));
    OK(ncclRecv(buffer, 1, ncclInt32, !rank, comm, NULL));
    OK(ncclGroupEnd());
    cuCtxSynchronize();
}

FATAL_TEST(receiving_into_a_buffer_being_sent_aborts, SIGABRT, "overlaps a transfer")
{
    run_ranks(swap_in_place, 2);
}

static void *abort_comm(void *comm)
{
    ncclCommAbort(comm);
    return NULL;
}

static void call_from_two_threads(void)
{
    ncclComm_t first = new_comm(0), second = new_comm(0);
    OK(ncclGroupStart());
    OK(sum(new_buffer(4), 1, first, NULL));
    pthread_t thread;
    OK(pthread_create(&thread, NULL, abort_comm, second));
    pthread_join(thread, NULL);
}

FATAL_TEST(two_threads_on_one_device_abort, SIGABRT, "two threads")
{
    run_ranks(call_from_two_threads, 1);
}

static ncclComm_t new_parent(ncclComm_t *child)
{
    ncclComm_t parent;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    start_cuda(rank);
    GIVES(join(&parent, 0), ncclInProgress);
    OK(state_after(parent, ncclInProgress));
    GIVES(ncclCommSplit(parent, 0, rank, child, &config), ncclSuccess);
    ck_assert_ptr_null(*child);
    OK(state_after(parent, ncclInProgress));
    return parent;
}

PARALLEL_TEST(a_child_shares_the_links_and_the_abort_of_its_parent, 2)
{
    ncclComm_t child, parent = new_parent(&child);
    const CUdeviceptr buffer = new_words(many, 1);
    GIVES(sum(buffer, 1, parent, NULL), ncclInProgress);
    OK(state_after(parent, ncclInProgress));
    OK(sum(buffer, 1, child, NULL));
    COUNTS(SIM_NCCL_BLOCKING_LINKS, 0);
    OK(sum(buffer, many, child, NULL));
    COUNTS(SIM_NCCL_BLOCKING_LINKS, 1);
    COUNTS(SIM_NCCL_NONBLOCKING_CALLS, 1);
    ck_assert_uint_eq(word_at(buffer), 8);
    OK(ncclCommAbort(parent));
    GIVES(sum(buffer, 1, child, NULL), ncclInternalError);
    COUNTS(SIM_LIVE_NCCL_COMMS, 1);
    OK(ncclCommAbort(child));
    COUNTS(SIM_LIVE_NCCL_COMMS, 0);
}

PARALLEL_TEST(a_failed_link_leaves_the_peer_waiting_until_it_aborts, 2)
{
    ncclComm_t child, parent = new_parent(&child);
    ncclResult_t state;
    sim_control()->fail("ncclLink", 1, rank == 0, SIM_USUAL_ERROR);
    GIVES(sum(new_words(1, 1), 1, parent, NULL), ncclInProgress);
    barrier();
    for (int poll = 0; poll < 3; poll++) {
        OK(ncclCommGetAsyncError(parent, &state));
        GIVES(state, rank == 0 ? ncclSystemError : ncclInProgress);
    }
    OK(ncclCommAbort(parent));
    OK(ncclCommAbort(child));
}

PARALLEL_TEST(the_tree_serves_only_allreduce_and_an_error_is_final, 2)
{
    setenv("NCCL_ALGO", "Tree", 1);
    ncclComm_t comm = new_comm(rank);
    void *buffer = (void *)new_words(many, 1);
    OK(sum((CUdeviceptr)buffer, many, comm, NULL));
    OK(cuStreamSynchronize(NULL));
    GIVES(ncclBroadcast(buffer, buffer, 1, ncclInt32, 0, comm, NULL), ncclInvalidUsage);
    GIVES(sum((CUdeviceptr)buffer, 1, comm, NULL), ncclInvalidUsage);
}

static void *abort_once_connecting(void *comm)
{
    while (sim_control()->calls("ncclLink") == 0) {
        sched_yield();
    }
    return abort_comm(comm);
}

static void abort_during_a_call(void)
{
    ncclComm_t comm = new_comm(rank);
    pthread_t thread;
    if (rank == 0) {
        OK(pthread_create(&thread, NULL, abort_once_connecting, comm));
        sum(new_buffer(4), 1, comm, NULL);
    }
}

FATAL_TEST(aborting_during_a_blocking_call_aborts, SIGABRT, "two threads")
{
    run_ranks(abort_during_a_call, 2);
}
