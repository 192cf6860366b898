/* Collectives between nodes: their routes, and the messages that they cost. */
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/own_nccl.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/support/traffic.h"
#include "tests/sim/sim.h"

#include <unistd.h>

#define KINDS "mpi_assert_memory_alloc_kinds"

static int per_host(void)
{
    return (int)option_number("per-host", 1);
}

static void broadcast(const buffer_t *buffer, int root, MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    buffer_set_ramp(buffer, (uint32_t)rank, 3);
    MPI_Bcast(buffer->data, (int)(buffer->bytes / 4), MPI_UINT32_T, root, comm);
    buffer_check_ramp(buffer, (uint32_t)root, 3);
}

static MPI_Info asserting(const char *kinds)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, KINDS, kinds);
    return info;
}

static MPI_Comm copy_asserting(MPI_Comm comm, const char *kinds)
{
    MPI_Comm copy;
    MPI_Info info = asserting(kinds);
    MPI_Comm_dup_with_info(comm, info, &copy);
    MPI_Info_free(&info);
    return copy;
}

/* Of a call by NCCL, after one that sets it up. */
static long messages_of(MPI_Comm comm, bool broadcasts)
{
    traffic_t before = {0};
    sum_t sum = sum_new(MEMORY_DEVICE, 16 * KIB);
    routes_t routes = routes_now();
    for (uint32_t call = 0; call < 2; call++) {
        before = traffic_now();
        if (broadcasts)
            broadcast(&sum.send, 1, comm);
        else
            sum_run(&sum, comm, call);
    }
    long messages = traffic_since(before).messages;
    CHECK_ROUTE(routes, "nccl", 2);
    sum_free(&sum);
    return messages;
}

static void check_messages(MPI_Comm comm, bool broadcasts, long expected)
{
    long found = messages_of(comm, broadcasts);
    CHECK(found == expected, "%ld messages, not %ld", found, expected);
}

/* On 2, 4, 8 and 16 hosts, only the first rank of each sends anything. */
static void agreements(void)
{
    static const long by_doubling[] = {1, 3, 4, 6};
    for (int step = 0; step < LENGTH(by_doubling) && per_host() * 2 << step <= world_size; step++) {
        MPI_Comm comm;
        long one = world_rank % per_host() == 0 ? by_doubling[step] : 0;
        MPI_Comm_split(MPI_COMM_WORLD, world_rank < per_host() * 2 << step ? 0 : MPI_UNDEFINED, 0,
                       &comm);
        if (comm == MPI_COMM_NULL)
            continue;
        test_note("%d hosts", 2 << step);
        check_messages(comm, false, one);
        check_messages(comm, true, 2 * one);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        check_messages(comm, false, 2 * one);
        MPI_Comm_free(&comm);
    }
}

/* Open MPI's own messages are whole KiB here, and a few of ours are not. */
static void check_no_agreement(memory_t memory, size_t bytes, const char *route)
{
    sum_t sum = sum_new(memory, bytes);
    routes_t routes = routes_now();
    for (uint32_t call = 0; call < 6; call++) {
        traffic_t before = traffic_now();
        if (call % 2 == 0)
            sum_run(&sum, MPI_COMM_WORLD, call);
        else
            broadcast(&sum.send, 0, MPI_COMM_WORLD);
        traffic_t sent = traffic_since(before);
        CHECK(sent.bytes % (long)KIB == 0, "call %u of %zu bytes sent %ld in %ld messages", call,
              bytes, sent.bytes, sent.messages);
    }
    if (route != NULL)
        CHECK_ROUTE(routes, route, 6);
    sum_free(&sum);
}

/* --least-kib is the size from which NCCL should take calls. */
static void by_size(void)
{
    size_t least = (size_t)option_number("least-kib", 0) * KIB;
    for (int round = 0; round < 2; round++) {
        check_no_agreement(MEMORY_DEVICE, 4 * KIB, "staged");
        check_no_agreement(MEMORY_DEVICE, least / 2, NULL);
        check_no_agreement(MEMORY_HOST, least / 2, "pass");
        sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, least - 4, "staged");
        sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, least, "nccl");
        sum_once(MPI_COMM_WORLD, world_rank == round ? MEMORY_HOST : MEMORY_DEVICE, least, NULL);
    }
}

static void check_alltoall(size_t block_bytes, const char *route)
{
    sum_t sum = sum_new(MEMORY_DEVICE, (size_t)world_size * block_bytes);
    uint32_t words = (uint32_t)(block_bytes / 4);
    /* Block j of rank i goes on from where block j of rank i - 1 has ended. */
    for (int to = 0; to < world_size; to++) {
        buffer_t block = {sum.send.data + to * block_bytes, block_bytes, MEMORY_DEVICE, NULL};
        buffer_set_ramp(&block, (uint32_t)to + (uint32_t)world_rank * words, 1);
    }
    routes_t routes = routes_now();
    MPI_Alltoall(sum.send.data, (int)words, MPI_UINT32_T, sum.receive.data, (int)words,
                 MPI_UINT32_T, MPI_COMM_WORLD);
    CHECK_ROUTE(routes, route, 1);
    buffer_check_ramp(&sum.receive, (uint32_t)world_rank, 1);
    sum_free(&sum);
}

/* On sockets, the size of a block decides, however many there are. */
static void alltoall_by_block(void)
{
    check_alltoall(64 * KIB, "nccl");
    check_alltoall(64 * KIB - 4, "staged");
}

/* The Bcast must land after the earlier write. */
static void small_calls_follow_legacy(void)
{
    hold_t *hold = hold_new();
    sum_t sum = sum_new(MEMORY_DEVICE, KIB);
    buffer_t kept = buffer_new(MEMORY_DEVICE, KIB);
    CUdeviceptr send = device_address(sum.send.data);
    for (uint32_t round = 0; round < 3; round++) {
        sum_load(&sum, MPI_COMM_WORLD, round);
        CU(cuMemcpy(device_address(kept.data), send, KIB));
        buffer_set_ramp(&sum.send, 0, 0);
        hold_briefly(hold, CU_STREAM_LEGACY);
        CU(cuMemcpyAsync(send, device_address(kept.data), KIB, CU_STREAM_LEGACY));
        sum_call(&sum, MPI_COMM_WORLD);
        hold_release(hold);
        sum_check(&sum);

        buffer_set_ramp(&kept, (uint32_t)world_rank, 5);
        if (world_rank > 0 || round == 0)
            hold_briefly(hold, CU_STREAM_LEGACY);
        CU(cuMemcpyAsync(send, device_address(kept.data), KIB, CU_STREAM_LEGACY));
        MPI_Bcast(sum.send.data, (int)KIB, MPI_BYTE, 0, MPI_COMM_WORLD);
        hold_release(hold);
        buffer_check_ramp(&sum.send, 0, 5);
    }
    buffer_free(&kept);
    sum_free(&sum);
    hold_free(hold);
}

/* After a while ranks stop asking whether an uneven call has become large. */
static void small_uneven_calls(void)
{
    enum {
        WORDS = 256,
        CALLS = 200
    };
    int counts[64], places[64], with_agreement = 0;
    sum_t sum = sum_new(MEMORY_DEVICE, (size_t)world_size * WORDS * 4);
    for (int i = 0; i < world_size; i++) {
        counts[i] = WORDS;
        places[i] = i * WORDS;
    }
    for (int call = 0; call < CALLS; call++) {
        traffic_t before = traffic_now();
        MPI_Alltoallv(sum.send.data, counts, places, MPI_UINT32_T, sum.receive.data, counts, places,
                      MPI_UINT32_T, MPI_COMM_WORLD);
        with_agreement += call >= CALLS / 2 && traffic_since(before).bytes % (long)KIB != 0;
    }
    CHECK(with_agreement <= 4, "%d of the last calls had an agreement", with_agreement);
    sum_free(&sum);
}

/* Without NCCL. Only the first rank of each host has data to send. */
static void staged_by_node(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * MIB + 4 * KIB);
    sum_run(&sum, MPI_COMM_WORLD, 0);
    routes_t routes = routes_now();
    traffic_t before = traffic_now();
    sum_run(&sum, MPI_COMM_WORLD, 1);
    broadcast(&sum.send, world_size - 1, MPI_COMM_WORLD);
    long bytes = traffic_since(before).bytes;
    CHECK((bytes > 0) == (world_rank % per_host() == 0), "this rank sent %ld bytes", bytes);
    CHECK_ROUTE(routes, "staged", 2);
    sum_free(&sum);
}

/* Chunk by chunk, the result would overwrite input. Others' lack of NCCL must not hide that. */
static void one_rank_overlaps(void)
{
    size_t bytes = 5 * MIB;
    buffer_t whole = buffer_new(MEMORY_DEVICE, 2 * bytes), send = whole, receive = whole;
    send.bytes = receive.bytes = bytes;
    receive.data += world_rank == world_size - 1 ? 4 * KIB : bytes;
    prime(MPI_COMM_WORLD);
    buffer_set_ramp(&send, 1, 1);
    MPI_Allreduce(send.data, receive.data, (int)(bytes / 4), MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    buffer_check_ramp(&receive, (uint32_t)world_size, (uint32_t)world_size);
    buffer_free(&whole);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature */
static void add_words(void *input, void *output, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((uint32_t *)output)[i] += ((const uint32_t *)input)[i];
}

/* With NCCL left to the program, the first request is staged by rank and the second by node. */
static void user_op_beside_own_nccl(void)
{
    MPI_Op op;
    MPI_Request request;
    sum_t sum = sum_new(MEMORY_DEVICE, 64 * KIB);
    MPI_Op_create(add_words, true, &op);
    own_nccl_load();
    prime(MPI_COMM_WORLD);
    for (uint32_t round = 0; round < 2; round++) {
        sum_load(&sum, MPI_COMM_WORLD, round);
        MPI_Iallreduce(sum.send.data, sum.receive.data, sum.count, MPI_UINT32_T,
                       round == 0 ? op : MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum_check(&sum);
    }
    MPI_Op_free(&op);
    sum_free(&sum);
}

/* The rank's own buffers may need scratch or partial results, which the others never learn. */
static void check_unusual_buffers(MPI_Comm comm)
{
    enum {
        WORDS = 1000
    };
    uint32_t words[2 * WORDS];
    buffer_t buffer = buffer_new(MEMORY_DEVICE, sizeof words);
    MPI_Datatype every_other;
    MPI_Type_vector(WORDS, 1, 2, MPI_UINT32_T, &every_other);
    MPI_Type_commit(&every_other);
    traffic_t before = traffic_now();

    size_t shift = world_rank == 1;
    buffer_set_ramp(&buffer, 0, 0);
    buffer_write(&buffer, shift, &(uint32_t){5}, sizeof(uint32_t));
    MPI_Allreduce(MPI_IN_PLACE, buffer.data + shift, WORDS, MPI_UINT32_T, MPI_SUM, comm);
    buffer_read(&buffer, shift, words, sizeof *words);
    CHECK(words[0] == 5U * world_size, "the sum is %u", words[0]);
    CHECK(traffic_since(before).messages == 0, "an unaligned buffer has cost an agreement");

    buffer_set_ramp(&buffer, world_rank == 0 ? 0 : 7, world_rank == 0);
    MPI_Bcast(buffer.data, world_rank == 1 ? 1 : WORDS,
              world_rank == 1 ? every_other : MPI_UINT32_T, 0, comm);
    buffer_read(&buffer, 0, words, sizeof words);
    for (uint32_t i = 0; i < WORDS; i++)
        CHECK(words[world_rank == 1 ? 2 * i : i] == i, "word %u is wrong", i);
    MPI_Type_free(&every_other);
    buffer_free(&buffer);
}

/* Rank 1 waits for a request before it joins the blocking call that rank 0 has launched. */
static void check_late_rank(MPI_Comm comm)
{
    MPI_Request request;
    sum_t sum = sum_new(MEMORY_DEVICE, 16 * KIB);
    sum_run(&sum, MPI_COMM_WORLD, 0);
    sum_load(&sum, MPI_COMM_WORLD, 1);
    if (world_rank == 1)
        usleep(50000);
    sum_start(&sum, MPI_COMM_WORLD, &request);
    if (world_rank == 1)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    sum_once(comm, MEMORY_DEVICE, 16 * KIB, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    sum_check(&sum);
    sum_free(&sum);
}

/* On three nodes. With --crowded there is room for one NCCL communicator, so agreed calls confirm.
 */
static void asserted(void)
{
    MPI_Comm comm = copy_asserting(MPI_COMM_WORLD, "cuda:device,cuda:managed"), pair;
    long closing = 2 * option_number("crowded", 0);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, 0, &pair);
    sum_once(comm, MEMORY_DEVICE, 16 * KIB, "nccl");
    check_messages(comm, false, 0);
    check_messages(comm, true, 2);
    sum_once(pair, MEMORY_DEVICE, 16 * KIB, NULL);
    MPI_Comm_free(&pair);
    check_messages(comm, false, 0);
    check_unusual_buffers(comm);
    check_late_rank(comm);

    MPI_Info info = asserting("system,cuda:device");
    MPI_Comm_set_info(comm, info);
    MPI_Info_free(&info);
    check_messages(comm, false, 2 + closing);
    sum_once(comm, world_rank == 0 ? MEMORY_HOST : MEMORY_DEVICE, 16 * KIB, NULL);
    MPI_Comm_free(&comm);

    comm = copy_asserting(MPI_COMM_WORLD, world_rank == 2 ? "system,cuda" : "cuda:device");
    check_messages(comm, false, 2 + closing);
    MPI_Comm_free(&comm);
}

/* With no closing agreement, a failure must end the job before any rank returns wrong data. */
static void nccl_fails(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 64 * KIB);
    sum_run(&sum, MPI_COMM_WORLD, 0);
    sum_load(&sum, MPI_COMM_WORLD, 1);
    if (world_rank == 1)
        sim_control()->fail("ncclOperation", 1, 1, SIM_USUAL_ERROR);
    sum_call(&sum, MPI_COMM_WORLD);
    sum_check(&sum);
    CHECK(world_rank != 1, "the call has returned");
    MPI_Barrier(MPI_COMM_WORLD);
}

/*
 * On sockets, no rank may leave a Bcast before all have the data, and the last never gets it here.
 * The simulated NCCL holds up that rank's two neighbours as well, so on five rank 2's kernel ends.
 */
static void bcast_stalls(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 64 * KIB);
    broadcast(&buffer, 1, MPI_COMM_WORLD);
    if (world_rank == world_size - 1)
        sim_control()->fail("ncclOperation", 1, 1, SIM_USUAL_ERROR);
    MPI_Bcast(buffer.data, (int)buffer.bytes, MPI_BYTE, 1, MPI_COMM_WORLD);
    CHECK(false, "the call has returned");
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"agreements", agreements},
                                        {"by-size", by_size},
                                        {"alltoall-by-block", alltoall_by_block},
                                        {"small-calls-follow-legacy", small_calls_follow_legacy},
                                        {"small-uneven-calls", small_uneven_calls},
                                        {"staged-by-node", staged_by_node},
                                        {"user-op-beside-own-nccl", user_op_beside_own_nccl},
                                        {"one-rank-overlaps", one_rank_overlaps},
                                        {"asserted", asserted},
                                        {"nccl-fails", nccl_fails},
                                        {"bcast-stalls", bcast_stalls}};
    return test_main(argc, argv, cases, LENGTH(cases));
}
