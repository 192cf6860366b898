/* Collectives in stream order give what the same calls give on host buffers.
 *
 *   --nccl   only what NCCL can do     --steps=N   of the long replay
 */
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/ordered.h"
#include "tests/mpi/trial/trial.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    STEPS_IN_A_GRAPH = 100,
    STAMP_PERIODS = 512 /* calls; a multiple of the kernels' PACKET_STAMPS */
};

#define EVEN(side) side, call->side.counts[0], call->side.types[0]
#define LISTED(side) side, call->side.counts, call->side.places, call->side.types[0]

static int enqueue(const trial_t *trial)
{
    const call_t *call = &trial->call;
    MPI_Comm comm = trial->team->comm;
    const void *send = trial_buffer(trial, SEND);
    void *receive = trial_buffer(trial, RECEIVE);
    switch (call->collective) {
    case ALLREDUCE:
        return MPIX_Allreduce_enqueue(send, EVEN(receive), call->op, comm);
    case REDUCE_SCATTER_BLOCK:
        return MPIX_Reduce_scatter_block_enqueue(send, EVEN(receive), call->op, comm);
    case BCAST:
        return MPIX_Bcast_enqueue(EVEN(receive), call->root, comm);
    case ALLGATHER:
        return MPIX_Allgather_enqueue(EVEN(send), EVEN(receive), comm);
    case ALLTOALL:
        return MPIX_Alltoall_enqueue(EVEN(send), EVEN(receive), comm);
    default:
        return MPIX_Neighbor_alltoallv_enqueue(LISTED(send), LISTED(receive), comm);
    }
}

static void enqueue_all(trial_t **trials, int count)
{
    for (int i = 0; i < count; i++) {
        test_note("%s", recipe_describe(trials[i]->team, &trials[i]->recipe));
        CHECK(enqueue(trials[i]) == MPI_SUCCESS, "the call was refused");
    }
}

/* All are queued before any is waited for; then they are captured, and replayed on new data. */
static void run_recipes(MPI_Comm parent, const recipe_t *recipes, int count)
{
    CUstream stream = stream_new();
    team_t *team = team_unprimed("a stream communicator", stream_comm_of(parent, stream));
    batch_t *batch = batch_new();
    trial_t **trials = test_allocate((size_t)count, sizeof(trial_t *));
    for (int i = 0; i < count; i++)
        trials[i] = batch_add(batch, team, &recipes[i]);
    CUgraphExec graph = NULL;
    for (int round = 0; round < 4; round++) {
        batch_load(batch);
        if (round == 1) {
            capture_begin(stream);
            enqueue_all(trials, count);
            graph = capture_end(stream);
        }
        if (round % 2)
            CU(cuGraphLaunch(graph, stream));
        else
            enqueue_all(trials, count);
        CU(cuStreamSynchronize(stream));
        batch_check(batch);
    }
    CU(cuGraphExecDestroy(graph));
    free(trials);
    batch_free(batch);
    team_free(team);
    CU(cuStreamDestroy(stream));
}

static void dense(void)
{
    static const collective_t collectives[] = {ALLREDUCE, REDUCE_SCATTER_BLOCK, BCAST, ALLGATHER,
                                               ALLTOALL};
    /* On three ranks, 680 floats are the most that go as packets. */
    static const int counts[] = {0, 1, 5, 680, 681, 4096, 4099, 41001};
    recipe_t recipes[LENGTH(collectives) * LENGTH(counts) * 2];
    bool by_nccl = option_number("nccl", 0);
    for (int i = 0; i < LENGTH(recipes); i++) {
        collective_t collective = collectives[i % LENGTH(collectives)];
        recipe_t *recipe = &recipes[i];
        *recipe = recipe_for(collective, BLOCKING, counts[i / LENGTH(collectives) / 2]);
        recipe->seed += (uint64_t)i;
        recipe->root = i / 3;
        recipe->in_place =
            i % 2 && collective != BCAST &&
            !(by_nccl && (collective == ALLTOALL || collective == REDUCE_SCATTER_BLOCK));
        recipe_place(recipe, (i + world_rank) % MEMORY_PINNED);
        recipe->placements[i / 2 % SIDES].offset = (i + world_rank) % 5 * (by_nccl ? 4 : 1);
    }
    run_recipes(MPI_COMM_WORLD, recipes, LENGTH(recipes));
}

static void every_op_on(int elements)
{
    recipe_t *recipes = test_allocate((size_t)element_count() * USER_COMMUTATIVE, sizeof *recipes);
    int count = 0;
    for (int e = 0; e < element_count(); e++) {
        for (int o = 0; o < USER_COMMUTATIVE; o++) {
            if (!operation_takes(operation_at(o), element_at(e)) ||
                element_is_host_only(element_at(e)))
                continue;
            recipes[count] =
                recipe_for(count % 3 ? ALLREDUCE : REDUCE_SCATTER_BLOCK, BLOCKING, elements);
            recipes[count].element = element_at(e);
            recipes[count].operation = operation_at(o);
            recipes[count].seed += (uint64_t)count;
            count++;
        }
    }
    run_recipes(MPI_COMM_WORLD, recipes, count);
    free(recipes);
}

/* As packets, and as chunks. */
static void every_op(void)
{
    every_op_on(37);
    every_op_on(2801);
}

static void neighbours(void)
{
    static const team_kind_t kinds[] = {TEAM_GRAPH, TEAM_LINE, TEAM_TORUS, TEAM_STAR};
    recipe_t recipes[4];
    for (int i = 0; i < LENGTH(recipes); i++)
        recipes[i] = recipe_for(NEIGHBOR_ALLTOALLV, BLOCKING, 2 + 9000 * i);
    for (int i = 0; i < LENGTH(kinds); i++) {
        MPI_Comm parent = with_topology(MPI_COMM_WORLD, kinds[i]);
        run_recipes(parent, recipes, LENGTH(recipes));
        MPI_Comm_free(&parent);
    }
}

/* Each rank queues only when the one before it has returned, and rank 0's stream is held up. */
static void returns_at_once(void)
{
    CUstream stream = stream_new();
    MPI_Comm comm = stream_comm_of(MPI_COMM_WORLD, stream);
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * KIB);
    buffer_t later = buffer_new(MEMORY_DEVICE, 4 * KIB),
             result = buffer_new(MEMORY_DEVICE, 4 * KIB);
    hold_t *hold = hold_new();
    sum_load(&sum, comm, 7);
    CU(cuMemcpyDtoD(device_address(later.data), device_address(sum.send.data), later.bytes));
    buffer_set_ramp(&sum.send, 0, 0);
    if (world_rank == 0)
        hold_start(hold, stream);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, world_rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CU(cuMemcpyDtoDAsync(device_address(sum.send.data), device_address(later.data), later.bytes,
                         stream));
    CHECK(sum_enqueue(&sum, comm) == MPI_SUCCESS, "the call was refused");
    CU(cuMemcpyDtoDAsync(device_address(result.data), device_address(sum.receive.data),
                         result.bytes, stream));
    MPI_Send(NULL, 0, MPI_BYTE, (world_rank + 1) % world_size, 0, MPI_COMM_WORLD);
    if (world_rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, world_size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        hold_release(hold);
    }
    CU(cuStreamSynchronize(stream));
    sum_check(&(sum_t){.receive = result, .size = sum.size, .salt = sum.salt});
    hold_free(hold);
    buffer_free(&later);
    buffer_free(&result);
    sum_free(&sum);
    MPI_Comm_free(&comm);
}

/* Ranks queue on two communicators in opposite orders, and one replays what the others call. */
static void two_streams(void)
{
    CUstream streams[] = {stream_new(), stream_new()};
    MPI_Comm comms[2];
    sum_t sums[2];
    for (int i = 0; i < 2; i++) {
        comms[i] = stream_comm_of(MPI_COMM_WORLD, streams[i]);
        sums[i] = sum_new(MEMORY_DEVICE, 100 * KIB);
    }
    capture_begin(streams[0]);
    sum_enqueue(&sums[0], comms[0]);
    CUgraphExec graph = capture_end(streams[0]);
    for (uint32_t round = 0; round < 4; round++) {
        for (uint32_t i = 0; i < 2; i++)
            sum_load(&sums[i], comms[i], 2 * round + i);
        for (int i = world_rank % 2, left = 2; left-- > 0; i = !i)
            if (i == 0 && world_rank == 0)
                CU(cuGraphLaunch(graph, streams[0]));
            else
                sum_enqueue(&sums[i], comms[i]);
        sum_once(MPI_COMM_WORLD, MEMORY_HOST, 16, NULL);
        CU(cuCtxSynchronize());
        sum_check(&sums[0]);
        sum_check(&sums[1]);
    }
    CU(cuGraphExecDestroy(graph));
    MPI_Comm_free(&comms[0]); /* The other is left to MPI_Finalize. */
}

/*
 * Each rank's word of the next input is its neighbour's word of the last result. The sums thus go
 * round and grow, and a single wrong one never washes out.
 */
static void long_replay(void)
{
    CUstream stream = stream_new();
    MPI_Comm comm = stream_comm_of(MPI_COMM_WORLD, stream);
    sum_t sum = sum_new(MEMORY_DEVICE, (size_t)world_size * sizeof(uint32_t));
    buffer_set_ramp(&sum.send, 1, 1);
    capture_begin(stream);
    for (int step = 0; step < STEPS_IN_A_GRAPH; step++) {
        sum_enqueue(&sum, comm);
        CU(cuMemcpyDtoDAsync(device_address(sum.send.data) + sizeof(uint32_t) * (size_t)world_rank,
                             device_address(sum.receive.data) +
                                 sizeof(uint32_t) * (size_t)((world_rank + 1) % world_size),
                             sizeof(uint32_t), stream));
    }
    CUgraphExec graph = capture_end(stream);
    long graphs = option_number("steps", 500) / STEPS_IN_A_GRAPH;
    for (long i = 0; i < graphs; i++)
        CU(cuGraphLaunch(graph, stream));
    CU(cuStreamSynchronize(stream));
    uint32_t found;
    buffer_read(&sum.receive, 0, &found, sizeof found);
    uint32_t wanted = 0;
    long step = 0;
    for (; step < graphs * STEPS_IN_A_GRAPH; step++)
        wanted += (uint32_t)(world_size - 1) * (uint32_t)(1 + step % world_size);
    wanted += (uint32_t)(1 + (step - 1) % world_size);
    CHECK(found == wanted, "after %ld steps the sum is %u, not %u", step, found, wanted);
    CU(cuGraphExecDestroy(graph));
    sum_free(&sum);
    MPI_Comm_free(&comm);
}

/* When its stamp comes round again, a packet that nothing has overwritten must not pass for new. */
static void old_packets(void)
{
    CUstream stream = stream_new();
    MPI_Comm comm = stream_comm_of(MPI_COMM_WORLD, stream);
    sum_t rare = sum_new(MEMORY_DEVICE, 200);
    sum_t usual[] = {sum_new(MEMORY_DEVICE, 4), sum_new(MEMORY_DEVICE, 5 * KIB)};
    for (int round = 0; round <= LENGTH(usual); round++) {
        for (int i = 1; round > 0 && i < STAMP_PERIODS; i++)
            sum_enqueue(&usual[round - 1], comm);
        CU(cuStreamSynchronize(stream));
        sum_load(&rare, comm, (uint32_t)round);
        if (world_rank == world_size - 1)
            usleep(200000);
        sum_enqueue(&rare, comm);
        CU(cuStreamSynchronize(stream));
        sum_check(&rare);
    }
    MPI_Comm_free(&comm);
    sum_free(&rare);
    sum_free(&usual[0]);
    sum_free(&usual[1]);
}

static void memory_returns(void)
{
    CUstream stream = stream_new();
    size_t before = plugin_level("device_bytes");
    for (int i = 0; i < 3; i++) {
        MPI_Comm comm =
            stream_comm_of(i == 2 ? MPI_COMM_SELF : MPI_COMM_WORLD, i == 1 ? NULL : stream);
        sum_t sum = sum_new(MEMORY_DEVICE, 16);
        sum_load(&sum, comm, 3);
        sum_enqueue(&sum, comm);
        MPI_Comm_free(&comm);
        sum_check(&sum);
        sum_free(&sum);
    }
    CHECK(plugin_level("device_bytes") == before, "%zu bytes are left",
          plugin_level("device_bytes") - before);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"dense", dense},
                                        {"every-op", every_op},
                                        {"neighbours", neighbours},
                                        {"returns-at-once", returns_at_once},
                                        {"long-replay", long_replay},
                                        {"old-packets", old_packets},
                                        {"memory-returns", memory_returns},
                                        {"two-streams", two_streams}};
    return test_main(argc, argv, cases, LENGTH(cases));
}
