/* Calls that have gone wrong in other GPU-aware MPI libraries. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

#include <stdlib.h>

static void reduce_without_buffers(void)
{
    for (int i = 0; i < 4; i++) {
        recipe_t recipe = recipe_for(REDUCE, BLOCKING, 5000 + i);
        recipe.null_if_unused = i % 2;
        recipe.in_place = i / 2;
        trial_run_forms(world, recipe, expected_route());
    }
}

static int some_get_nothing(int from, int to)
{
    (void)from;
    return to % 2 == 0 ? 0 : 1000 * to + 1;
}

static int first_gets_little(int from, int to)
{
    (void)from;
    return to == 0 ? 3 : to == 2 ? 0 : 9001;
}

static void uneven_reduce_scatter(void)
{
    recipe_t recipe = recipe_for(REDUCE_SCATTER, BLOCKING, 1);
    recipe.in_place = true;
    recipe.block = some_get_nothing;
    trial_run_forms(world, recipe, expected_route());
    recipe.block = first_gets_little; /* Each result then overlaps its own input. */
    trial_run_forms(world, recipe, expected_route());
}

/* The root hands out columns of a matrix, whose items interleave; rank r gets r + 1 of them. */
static void scatter_columns(void)
{
    const int rows = 501, columns = world_size * (world_size + 1) / 2, root = world_size - 1;
    int counts[MOST_PEERS], firsts[MOST_PEERS], count = rows * (world_rank + 1);
    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = rank + 1;
        firsts[rank] = rank * (rank + 1) / 2;
    }
    MPI_Datatype strided, column;
    MPI_Type_vector(rows, 1, columns, MPI_FLOAT, &strided);
    MPI_Type_create_resized(strided, 0, sizeof(float), &column);
    MPI_Type_commit(&column);

    sum_t pair = sum_new(MEMORY_DEVICE, (size_t)rows * (size_t)columns * sizeof(float));
    uint32_t *found = test_allocate((size_t)count, sizeof *found);
    buffer_set_ramp(&pair.send, 0, 1);
    routes_t before = routes_now();
    MPI_Scatterv(world_rank == root ? pair.send.data : NULL, counts, firsts, column,
                 pair.receive.data, count, MPI_FLOAT, root, MPI_COMM_WORLD);
    CHECK_ROUTE(before, expected_route(), 1);
    buffer_read(&pair.receive, 0, found, (size_t)count * sizeof *found);
    for (int i = 0; i < count; i++)
        CHECK((int)found[i] == i % rows * columns + firsts[world_rank] + i / rows,
              "element %d came from place %u", i, found[i]);
    free(found);
    sum_free(&pair);
    MPI_Type_free(&column);
    MPI_Type_free(&strided);
}

static void scatterv_derived_at_root(void)
{
    recipe_t recipe = recipe_for(SCATTERV, BLOCKING, 700);
    recipe.group = 6;
    recipe.placements[SEND].shape = SHAPE_VECTOR;
    trial_run_forms(world, recipe, expected_route());
    scatter_columns();
}

static int lopsided(int from, int to)
{
    if (from == world_size - 1 || to == world_size - 1)
        return 0;
    return from == 0 && to == 1 ? 3 * MIB / sizeof(float) : 2;
}

static void lopsided_alltoallv(void)
{
    recipe_t recipe = recipe_for(ALLTOALLV, BLOCKING, 1);
    recipe.block = lopsided;
    trial_run_forms(world, recipe, expected_route());

    /* And where host calls have taught the plug-in to expect no device buffers. */
    team_t *fresh = team_unprimed("a new communicator", world_copy());
    for (int call = 0; call < 5; call++)
        sum_once(fresh->comm, MEMORY_HOST, 16, NULL);
    trial_run_forms(fresh, recipe, NULL);
    team_free(fresh);
}

static void complex_scans(void)
{
    for (int i = 0; i < 8; i++) {
        recipe_t recipe = recipe_for(i & 1 ? EXSCAN : SCAN, BLOCKING, 777);
        recipe.element = element_of(i & 2 ? MPI_C_DOUBLE_COMPLEX : MPI_C_FLOAT_COMPLEX);
        recipe.operation = operation_of(i & 4 ? MPI_PROD : MPI_SUM);
        recipe.in_place = i % 3 == 0;
        trial_run_forms(world, recipe, expected_route());
    }
}

/* MPI_BOTTOM is no pointer to classify: the addresses are in the type. */
static void absolute_addresses(void)
{
    sum_t pair = sum_new(MEMORY_DEVICE, 4 * KIB);
    MPI_Aint addresses[2];
    MPI_Datatype both;
    MPI_Get_address(pair.send.data, &addresses[0]);
    MPI_Get_address(pair.receive.data, &addresses[1]);
    MPI_Type_create_hindexed_block(2, pair.count, addresses, MPI_UINT32_T, &both);
    MPI_Type_commit(&both);
    buffer_set_ramp(&pair.send, (uint32_t)world_rank, 1);
    buffer_set_ramp(&pair.receive, (uint32_t)world_rank, 2);
    MPI_Bcast(MPI_BOTTOM, 1, both, 1, MPI_COMM_WORLD);
    buffer_check_ramp(&pair.send, 1, 1);
    buffer_check_ramp(&pair.receive, 1, 2);
    MPI_Type_free(&both);
    sum_free(&pair);
}

/* Open MPI's own Allgatherv can hang on this, so being small is no reason to stage it. */
static void allgatherv_of_unlike_types(void)
{
    enum {
        WORDS = 64
    };
    int *counts = test_allocate(2 * (size_t)world_size, sizeof(int)), *places = counts + world_size;
    for (int i = 0; i < world_size; i++) {
        counts[i] = WORDS;
        places[i] = i * WORDS;
    }
    buffer_t mine = buffer_new(MEMORY_DEVICE, WORDS * sizeof(uint32_t));
    buffer_t all = buffer_new(MEMORY_DEVICE, mine.bytes * world_size);
    MPI_Datatype whole;
    MPI_Type_contiguous(WORDS, MPI_UINT32_T, &whole);
    MPI_Type_commit(&whole);
    buffer_set_ramp(&mine, (uint32_t)places[world_rank], 1);
    routes_t before = routes_now();
    MPI_Allgatherv(mine.data, world_rank == 0 ? 1 : WORDS, world_rank == 0 ? whole : MPI_UINT32_T,
                   all.data, counts, places, MPI_UINT32_T, MPI_COMM_WORLD);
    CHECK_ROUTE(before, "gpu", 1);
    buffer_check_ramp(&all, 0, 1);
    MPI_Type_free(&whole);
    buffer_free(&mine);
    buffer_free(&all);
    free(counts);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"reduce-without-buffers", reduce_without_buffers},
                                        {"uneven-reduce-scatter", uneven_reduce_scatter},
                                        {"scatterv-derived-at-root", scatterv_derived_at_root},
                                        {"lopsided-alltoallv", lopsided_alltoallv},
                                        {"complex-scans", complex_scans},
                                        {"allgatherv-of-unlike-types", allgatherv_of_unlike_types},
                                        {"absolute-addresses", absolute_addresses}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
