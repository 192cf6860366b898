/* Each collective in each form, on each kind of communicator, type and memory. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

static void run_dense(const team_t *team, const char *route)
{
    for (collective_t collective = 0; collective < DENSE_COLLECTIVES; collective++) {
        if (team->is_inter && (collective == SCAN || collective == EXSCAN))
            continue;
        recipe_t recipe = recipe_for(collective, BLOCKING, 1027);
        trial_run_forms(team, recipe, route);
        recipe.in_place = true;
        recipe.no_empty_blocks = !route || !expecting_gpu();
        recipe.placements[RECEIVE].shape = collective < REDUCTIONS ? SHAPE_PLAIN : SHAPE_VECTOR;
        if (team->is_inter) /* Open MPI's own need one type throughout. */
            recipe.placements[SEND].shape = recipe.placements[RECEIVE].shape;
        recipe.count = 51;
        recipe.group = 4;
        trial_run_forms(team, recipe, route);
    }
}

static void dense(void)
{
    run_dense(world, expected_route());
}

static void empty(void)
{
    for (collective_t collective = 0; collective < DENSE_COLLECTIVES; collective++)
        trial_run_forms(world, recipe_for(collective, BLOCKING, 0), NULL);
}

static void derived_types(void)
{
    static const collective_t collectives[] = {BCAST, ALLGATHERV, GATHER, ALLTOALL, ALLTOALLW};
    for (int shape = 1; shape < SHAPES; shape++)
        for (int i = 0; i < LENGTH(collectives); i++) {
            recipe_t recipe = recipe_for(collectives[i], (shape + i) % FORMS, i % 2 ? 300 : 2);
            recipe.group = i % 2 ? 6 : 1512;
            recipe.element = element_of(shape % 2 ? MPI_DOUBLE : MPI_SHORT_INT);
            recipe.placements[SEND].shape = shape;
            recipe.placements[RECEIVE].shape = (shape + world_rank) % SHAPES;
            trial_run(world, &recipe, expected_route());
        }
}

/* Unless a rank has host memory, the data must stay on the GPU. */
static void memory_kinds(void)
{
    static const collective_t collectives[] = {ALLREDUCE, BCAST, ALLTOALL};
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        for (int i = 0; i < LENGTH(collectives); i++) {
            recipe_t recipe = recipe_for(collectives[i], (kind + i) % FORMS, 20011);
            recipe_place(&recipe, (kind + world_rank) % MEMORY_PINNED);
            trial_run(world, &recipe, expected_route());
            recipe.placements[SEND].memory = (kind + world_rank) % MEMORY_KINDS;
            recipe.placements[RECEIVE].memory = (kind + 3 * world_rank + i) % MEMORY_KINDS;
            trial_run(world, &recipe, NULL);
            recipe_place(&recipe, kind);
            trial_run(world, &recipe, memory_is_device(kind) ? expected_route() : "pass");
        }
}

static void host_on_one_rank(void)
{
    for (collective_t collective = 0; collective < DENSE_COLLECTIVES; collective++) {
        bool on_host = world_rank == (int)collective % world_size;
        recipe_t recipe = recipe_for(collective, BLOCKING, 2000);
        recipe.no_empty_blocks = true;
        recipe_place(&recipe, on_host ? MEMORY_HOST : MEMORY_DEVICE);
        trial_run_forms(world, recipe, on_host ? "pass" : "staged");
    }
}

/* The plug-in stops agreeing when device buffers go away, and must notice their return. */
static void host_interlude(void)
{
    sum_t host = sum_new(MEMORY_HOST, 64), device = sum_new(MEMORY_DEVICE, 4 * KIB);
    routes_t before = routes_now();
    for (uint32_t call = 0; call < 300; call++)
        sum_run(&host, MPI_COMM_WORLD, call);
    CHECK_ROUTE(before, "pass", 300);
    for (uint32_t call = 0; call < 66; call++)
        sum_run(&device, MPI_COMM_WORLD, call);
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, 4 * KIB, expected_route());
    sum_free(&host);
    sum_free(&device);
}

static void on_own_team(team_kind_t kind)
{
    team_t *team = team_of_kind(kind);
    run_dense(team, NULL);
    team_free(team);
}

static void intercommunicator(void)
{
    on_own_team(TEAM_INTER);
}

static void size_one(void)
{
    on_own_team(TEAM_SELF);
}

static void neighbours(void)
{
    for (team_kind_t kind = TEAM_GRAPH; kind <= TEAM_LINE; kind++) {
        team_t *team = team_of_kind(kind);
        for (collective_t collective = DENSE_COLLECTIVES; collective < COLLECTIVES; collective++) {
            recipe_t recipe = recipe_for(collective, BLOCKING, 200);
            recipe.group = 6;
            trial_run_forms(team, recipe, NULL);
            recipe.placements[world_rank % SIDES].shape = SHAPE_SUBARRAY;
            trial_run_forms(team, recipe, NULL);
        }
        team_free(team);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"dense", dense},
                                        {"empty", empty},
                                        {"derived-types", derived_types},
                                        {"memory-kinds", memory_kinds},
                                        {"host-on-one-rank", host_on_one_rank},
                                        {"host-interlude", host_interlude},
                                        {"intercommunicator", intercommunicator},
                                        {"size-one", size_one},
                                        {"neighbours", neighbours}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
