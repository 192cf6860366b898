/* Any collective on any buffers gives what the same call gives on host buffers.
 *
 *   --seed=N --cases=N   what to draw      --case=N         replay one draw
 *   --bytes=N            largest block     --gpu-percent=N  least share of calls on the GPU
 *   --unexported-percent=N  share of calls with pool, virtual or managed memory
 *   --host               host buffers only, which tests this program and Open MPI alone
 *   --verbose            print each draw first
 */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/trial/draw.h"

#include <stdio.h>

static team_t *teams[TEAM_KINDS];

static const char *route_for(const draw_t *draw, team_kind_t kind)
{
    if (!draw->suits_gpu || teams[kind]->size == 1 || option_number("host", 0))
        return NULL;
    /* Part of the world may share a GPU where the whole does not. */
    return expecting_gpu() && kind != TEAM_WORLD ? "gpu" : expected_route();
}

static int run_draw(long seed, long number)
{
    appetite_t appetite = {.most_bytes = (int)option_number("bytes", 64 * KIB),
                           .staging_percent = 8,
                           .unexported_percent = (int)option_number("unexported-percent", 25)};
    uint64_t own_seed = random_fork((uint64_t)seed, (uint64_t)number);
    team_kind_t kind = draw_team_kind(own_seed);
    test_replay("--seed=%ld --case=%ld", seed, number);
    if (!teams[kind])
        teams[kind] = team_of_kind(kind);
    draw_t draw = draw_recipe(own_seed, kind, &appetite);
    if (option_number("host", 0))
        recipe_place(&draw.recipe, MEMORY_HOST);
    if (option_number("verbose", 0))
        printf("case %ld, rank %d: %s\n", number, world_rank,
               recipe_describe(teams[kind], &draw.recipe));
    return trial_run(teams[kind], &draw.recipe, route_for(&draw, kind));
}

static void draws(void)
{
    long seed = option_number("seed", 1), only = option_number("case", -1), calls = 0;
    if (only >= 0) {
        run_draw(seed, only);
        return;
    }
    routes_t before = routes_now();
    for (long number = 0; number < option_number("cases", 300); number++)
        calls += run_draw(seed, number);
    routes_t made = routes_since(before);
    if (world_rank == 0)
        printf("%ld calls: shared %ld, peer %ld, nccl %ld, staged %ld\n", calls, made.shared,
               made.peer, made.nccl, made.staged);
    long least = option_number("gpu-percent", expecting_gpu() ? 55 : 0);
    CHECK(100 * (made.gpu) >= least * calls, "only %ld of %ld calls ran on the GPU, under %ld%%",
          made.gpu, calls, least);
}

int main(int argc, char **argv)
{
    test_start(argc, argv, MPI_THREAD_SINGLE);
    test_run_cases(&(test_case_t){"draws", draws}, 1);
    for (team_kind_t kind = 0; kind < TEAM_KINDS; kind++)
        team_free(teams[kind]);
    return MPI_Finalize();
}
