/* The plug-in gives memory back and keeps within its limits. Cases that read the device's free
 * memory need the GPU to themselves, and expect all ranks on one card. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/support/usage.h"
#include "tests/mpi/trial/trial.h"

#include <unistd.h>

static const long SLACK = 8 * MIB;

/* Only some ranks reallocate in each round, so that the others' mappings stay in use. */
static void same_address_again(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 2 * MIB);
    int reused = 0;
    for (int round = 0; round < 12; round++) {
        routes_t before = routes_now();
        sum_run(&sum, MPI_COMM_WORLD, (uint32_t)round);
        CHECK_ROUTE(before, expected_route(), 1);
        if ((round + world_rank) % 3 == 0)
            continue;
        const char *send = sum.send.data, *receive = sum.receive.data;
        sum_free(&sum);
        sum = sum_new(MEMORY_DEVICE, 2 * MIB);
        reused += sum.send.data == send || sum.send.data == receive;
    }
    sum_free(&sum);
    MPI_Allreduce(MPI_IN_PLACE, &reused, 1, MPI_INT, MPI_SUM, world->reference);
    CHECK(reused > 0, "the driver never reused an address, so this showed nothing");
}

static long settled_device_bytes(void)
{
    MPI_Barrier(world->reference);
    long used = device_bytes_used();
    MPI_Barrier(world->reference);
    return used;
}

/* Returns the device memory that is in use once all ranks' buffers have come back. */
static long use_and_free(void)
{
    long before = settled_device_bytes();
    sum_t sum = sum_new(MEMORY_DEVICE, 16 * MIB);
    long buffers = settled_device_bytes() - before;
    sum_run(&sum, MPI_COMM_WORLD, 1);
    long after = settled_device_bytes() - buffers;
    sum_free(&sum);
    MPI_Barrier(world->reference);
    return after;
}

/* No rank calls MPI meanwhile. The promise is a second; a busy machine gets a few. */
static void back_while_idle(void)
{
    long wanted = use_and_free();
    for (int tenth = 0; tenth < 40 && device_bytes_used() - wanted >= SLACK; tenth++)
        usleep(100000);
    long held = device_bytes_used() - wanted;
    CHECK(held < SLACK, "%ld freed bytes are still held", held);
}

/* The question itself waits for idle peers to unmap. On a busy machine they may take longer. */
static void back_when_asked(void)
{
    long held = SLACK;
    for (int tries = 0; tries < 10 && held >= SLACK; tries++) {
        long wanted = use_and_free();
        held = device_bytes_used() - wanted;
        MPI_Allreduce(MPI_IN_PLACE, &held, 1, MPI_LONG, MPI_MAX, world->reference);
    }
    CHECK(held < SLACK, "%ld freed bytes are still held", held);
}

static void own_memory(void)
{
    buffer_t buffer = buffer_new(MEMORY_VIRTUAL, 144 * MIB);
    buffer_set_ramp(&buffer, (uint32_t)world_rank, 1);
    long before = settled_device_bytes();
    routes_t routes = routes_now();
    MPI_Allreduce(MPI_IN_PLACE, buffer.data, (int)(buffer.bytes / sizeof(uint32_t)), MPI_UINT32_T,
                  MPI_MIN, MPI_COMM_WORLD);
    CHECK_ROUTE(routes, expected_route(), 1);
    long added = (settled_device_bytes() - before) / world_size;
    CHECK(added < (long)(128 * MIB) && plugin_level("device_bytes") < 128 * MIB,
          "the call added %ld bytes a rank, and the plug-in counts %zu", added,
          plugin_level("device_bytes"));
    buffer_check_ramp(&buffer, 0, 1);
    buffer_free(&buffer);
}

static void duplicates(void)
{
    MPI_Comm copies[200];
    sum_t sums[] = {sum_new(MEMORY_DEVICE, 4 * KIB), sum_new(MEMORY_POOL, 4 * KIB)};
    long before = settled_device_bytes();
    for (int i = 0; i < LENGTH(copies); i++) {
        copies[i] = world_copy();
        routes_t routes = routes_now();
        sum_run(&sums[i % 2], copies[i], (uint32_t)i);
        CHECK_ROUTE(routes, expected_route(), 1);
    }
    long added = (settled_device_bytes() - before) / world_size;
    CHECK(added < (long)(256 * MIB), "the duplicates added %ld bytes a rank", added);
    for (int i = 0; i < LENGTH(copies); i++)
        MPI_Comm_free(&copies[i]);
    sum_free(&sums[0]);
    sum_free(&sums[1]);
}

static usage_t after_cycles(sum_t *sum, long cycles)
{
    for (int cycle = 0; cycle < cycles; cycle++) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, 0, cycle % 2 ? -world_rank : world_rank, &comm);
        routes_t before = routes_now();
        sum_run(sum, comm, (uint32_t)cycle);
        CHECK_ROUTE(before, expected_route(), 1);
        MPI_Comm_free(&comm);
    }
    sum_run(sum, MPI_COMM_WORLD, 0);
    long device = settled_device_bytes();
    usage_t usage = usage_now();
    usage.device = device;
    return usage;
}

/* The allowances are for pools that grow once; a leak in each cycle outgrows them. */
static void split_cycles(void)
{
    long cycles = option_number("cycles", 1000);
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * KIB);
    usage_t warm = after_cycles(&sum, cycles / 20 * 2 + 2), end = after_cycles(&sum, cycles);
    CHECK(end.device - warm.device < SLACK, "device memory grew by %ld", end.device - warm.device);
    CHECK(end.heap - warm.heap < option_number("heap-kib", 128) * (long)KIB,
          "the heap grew by %ld bytes", end.heap - warm.heap);
    CHECK(end.descriptors - warm.descriptors < 4, "%ld more descriptors are open",
          end.descriptors - warm.descriptors);
    CHECK(end.shared_mappings - warm.shared_mappings < 4, "%ld more shared files are mapped",
          end.shared_mappings - warm.shared_mappings);
    sum_free(&sum);
}

/* --limit repeats coll_nccl_max_nccl_comms. Each communicator leaves out another rank. */
static void nccl_limit(void)
{
    MPI_Comm comms[MOST_PEERS] = {0};
    size_t limit = (size_t)option_number("limit", 2);
    CHECK(plugin_level("comms") == 1, "%zu NCCL communicators, not 1", plugin_level("comms"));
    for (int i = 0; i < world_size; i++)
        MPI_Comm_split(MPI_COMM_WORLD, world_rank == i, 0, &comms[i]);
    for (int call = 0; call < 2 * world_size; call++) {
        prime(comms[call % world_size]);
        CHECK(plugin_level("comms") <= limit, "%zu NCCL communicators live", plugin_level("comms"));
    }
    for (int i = 0; i < world_size; i++)
        MPI_Comm_free(&comms[i]);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"same-address-again", same_address_again},
                                        {"back-while-idle", back_while_idle},
                                        {"back-when-asked", back_when_asked},
                                        {"own-memory", own_memory},
                                        {"duplicates", duplicates},
                                        {"split-cycles", split_cycles},
                                        {"nccl-limit", nccl_limit}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
