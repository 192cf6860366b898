/* What a rank sends per call grows with the logarithm of the hosts, not with their number.
 * Needs the simulated driver, pml_monitoring_enable=1, and 16 hosts of --per-host ranks. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/support/traffic.h"
#include "tests/mpi/trial/call.h"
#include "tests/sim/sim.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    STEPS = 4, /* 2, 4, 8 and 16 hosts */
    CALLS = 2,
    COUNT = 4096
};

enum {
    HOST_MESSAGES,
    HOST_BYTES,
    NCCL_MESSAGES,
    NCCL_BYTES,
    MEASURES
};
static const char *const measure_names[] = {"MPI messages", "MPI bytes", "NCCL calls",
                                            "NCCL bytes"};

/* Each moves COUNT words a rank in all, however many ranks there are. */
static const struct {
    const char *name;
    collective_t collective;
    MPI_Op op;
    bool divided;
} subjects[] = {{"Allreduce", ALLREDUCE, MPI_SUM, false},
                {"Allreduce by XOR", ALLREDUCE, MPI_BXOR, false},
                {"Bcast", BCAST, MPI_SUM, false},
                {"Reduce", REDUCE, MPI_SUM, false},
                {"Scan", SCAN, MPI_SUM, false},
                {"Allgather", ALLGATHER, MPI_SUM, true},
                {"Reduce_scatter_block", REDUCE_SCATTER_BLOCK, MPI_SUM, true}};

static void add_totals(long totals[MEASURES], long sign)
{
    traffic_t sent = traffic_now();
    totals[HOST_MESSAGES] += sign * sent.messages;
    totals[HOST_BYTES] += sign * sent.bytes;
    totals[NCCL_MESSAGES] += sign * (long)sim_control()->counter(SIM_NCCL_MESSAGES);
    totals[NCCL_BYTES] += sign * (long)sim_control()->counter(SIM_NCCL_BYTES);
}

/* The busiest rank's cost of one call, after one that sets things up. */
static void measure(int subject, MPI_Comm comm, const sum_t *sum, long cost[MEASURES])
{
    call_t call = {.collective = subjects[subject].collective, .op = subjects[subject].op};
    call.receive.counts[0] = subjects[subject].divided ? COUNT / sum->size : COUNT;
    call.receive.types[0] = MPI_UINT32_T;
    call.send = call.receive;
    routes_t before = routes_now();
    for (int i = 0; i <= CALLS; i++) {
        if (i == 1)
            add_totals(cost, -1);
        call_make(&call, BLOCKING, sum->send.data, sum->receive.data, comm, NULL);
    }
    add_totals(cost, 1);
    CHECK_ROUTE(before, "nccl", CALLS + 1);
    for (int i = 0; i < MEASURES; i++)
        cost[i] /= CALLS;
}

/* Each doubling adds the same to a logarithm; the last would add four times the first to a line. */
static int judge(int subject, long costs[STEPS][MEASURES])
{
    int steep = 0;
    for (int i = 0; i < MEASURES; i++) {
        long first = costs[1][i] - costs[0][i], last = costs[STEPS - 1][i] - costs[STEPS - 2][i];
        bool is_steep = last > 2 * labs(first) + costs[0][i] / 4;
        printf("%-22s %-13s %7ld %7ld %7ld %7ld%s\n", subjects[subject].name, measure_names[i],
               costs[0][i], costs[1][i], costs[2][i], costs[3][i], is_steep ? "  too steep" : "");
        steep += is_steep;
    }
    CHECK(costs[0][HOST_MESSAGES] + costs[0][NCCL_MESSAGES] > 0, "nothing was counted");
    return steep;
}

static void growth(void)
{
    static long costs[LENGTH(subjects)][STEPS][MEASURES];
    int per_host = (int)option_number("per-host", 4);
    sum_t sum = sum_new(MEMORY_DEVICE, COUNT * sizeof(uint32_t));
    CHECK(sim_control() && world_size == per_host << STEPS, "this is not the job described above");
    for (int step = 0; step < STEPS; step++) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, world_rank < per_host * 2 << step ? 0 : MPI_UNDEFINED, 0,
                       &comm);
        if (comm == MPI_COMM_NULL)
            continue;
        sum_run(&sum, comm, (uint32_t)step);
        for (int subject = 0; subject < LENGTH(subjects); subject++) {
            test_note("%s on %d hosts", subjects[subject].name, 2 << step);
            measure(subject, comm, &sum, costs[subject][step]);
        }
        MPI_Comm_free(&comm);
    }
    MPI_Allreduce(MPI_IN_PLACE, costs, sizeof costs / sizeof(long), MPI_LONG, MPI_MAX,
                  MPI_COMM_WORLD);
    sum_free(&sum);
    if (world_rank > 0)
        return;
    printf("%-36s %7d %7d %7d %7d\n", "Per call on the busiest rank; hosts:", 2, 4, 8, 16);
    int steep = 0;
    for (int subject = 0; subject < LENGTH(subjects); subject++)
        steep += judge(subject, costs[subject]);
    CHECK(steep == 0, "%d costs grow faster than a logarithm", steep);
}

int main(int argc, char **argv)
{
    return test_main(argc, argv, &(test_case_t){"growth", growth}, 1);
}
