/* Neighbourhood collectives, and other calls that device messages can carry.
 * --route is that of neighbourhood collectives on device buffers. */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/trial/trial.h"

/* Open MPI may drop two of the calls on some ranks of a graph, so ranks cannot agree on those. */
static const char *route_of(team_kind_t kind, const recipe_t *recipe)
{
    bool on_graph = kind == TEAM_GRAPH || kind == TEAM_STAR;
    bool even = recipe->collective == NEIGHBOR_ALLGATHER || recipe->collective == NEIGHBOR_ALLTOALL;
    return expecting_our_kernels() && on_graph && even && recipe->form == BLOCKING
               ? "any"
               : expected_route();
}

static void run_all(const team_t *team, team_kind_t kind)
{
    for (collective_t collective = DENSE_COLLECTIVES; collective < COLLECTIVES; collective++) {
        for (int step = 0; step < 4 * FORMS; step++) {
            recipe_t recipe =
                recipe_for(collective, step / 4, (int)option_number("count", 700) + step);
            recipe.group = 6;
            recipe.no_empty_blocks = step % 4 != 3;
            if (step % 4 == 1)
                recipe.placements[world_rank % SIDES].shape = SHAPE_SUBARRAY;
            if (step % 4 == 2)
                recipe_place(&recipe, world_rank % MEMORY_PINNED);
            /* A rank with nothing to send or receive has no route to speak of. */
            trial_run(team, &recipe,
                      team->sources.count > 0 && recipe.no_empty_blocks ? route_of(kind, &recipe)
                                                                        : NULL);
        }
    }
}

static void topologies(void)
{
    static const team_kind_t kinds[] = {TEAM_GRAPH, TEAM_LINE, TEAM_TORUS, TEAM_STAR};
    for (int i = 0; i < LENGTH(kinds); i++) {
        team_t *team = team_of_kind(kinds[i]);
        run_all(team, kinds[i]);
        team_free(team);
    }
}

/* Lists of blocks have one length in dense calls and another here, and host calls skip steps. */
static void among_other_calls(void)
{
    team_t *team = team_of_kind(TEAM_STAR);
    for (int step = 0; step < 12; step++) {
        recipe_t recipe = recipe_for(step % 2 ? ALLTOALLV : NEIGHBOR_ALLTOALLV, step % FORMS,
                                     (int)option_number("count", 900));
        recipe.no_empty_blocks = true;
        bool has_host_rank = step % 5 == 4;
        if (has_host_rank && world_rank == step % 2)
            recipe_place(&recipe, MEMORY_HOST);
        bool known = step % 2 == 0 && !has_host_rank && team->sources.count > 0;
        trial_run(team, &recipe, known ? expected_route() : NULL);
    }
    team_free(team);
}

static buffer_t words_of(const buffer_t *buffer, int first, int words)
{
    return (buffer_t){
        .data = buffer->data + 4 * (size_t)first, .bytes = 4 * (size_t)words, .kind = buffer->kind};
}

#define WORDS ((int)(option_number("words", 5000) + option_number("enlarge", 0) / 4))

static MPI_Comm ring(int *left, int *right)
{
    MPI_Comm comm;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){true}, false, &comm);
    MPI_Cart_shift(comm, 0, 1, left, right);
    return comm;
}

static void check_words(const buffer_t *buffer, int first, int sender, int senders_first)
{
    buffer_t part = words_of(buffer, first, WORDS);
    buffer_check_ramp(&part, (uint32_t)(100000 * sender + senders_first), 1);
}

/* Ghost cells lie on both sides of the cells that are sent, in one array. */
static void halo_in_one_array(void)
{
    int left, right, counts[] = {WORDS, WORDS};
    MPI_Comm comm = ring(&left, &right);
    buffer_t cells = buffer_new(MEMORY_DEVICE, 16 * (size_t)WORDS);
    buffer_set_ramp(&cells, 100000 * (uint32_t)world_rank, 1);
    routes_t before = routes_now();
    MPI_Neighbor_alltoallv(cells.data, counts, (int[]){WORDS, 2 * WORDS}, MPI_UINT32_T, cells.data,
                           counts, (int[]){0, 3 * WORDS}, MPI_UINT32_T, comm);
    CHECK_ROUTE(before, expected_route(), 1);
    check_words(&cells, 0, left, 2 * WORDS);
    check_words(&cells, 3 * WORDS, right, WORDS);
    buffer_free(&cells);
    MPI_Comm_free(&comm);
}

/* MPI allows neither of the next two, but programs do both. */
static void same_buffer_on_both_sides(void)
{
    int left, right;
    MPI_Comm comm = ring(&left, &right);
    buffer_t cells = buffer_new(MEMORY_DEVICE, 8 * (size_t)WORDS);
    buffer_set_ramp(&cells, 100000 * (uint32_t)world_rank, 1);
    MPI_Neighbor_alltoall(cells.data, WORDS, MPI_UINT32_T, cells.data, WORDS, MPI_UINT32_T, comm);
    check_words(&cells, 0, left, WORDS);
    check_words(&cells, WORDS, right, 0);
    buffer_free(&cells);
    MPI_Comm_free(&comm);
}

static void spare_room_in_receive(void)
{
    int left, right;
    MPI_Comm comm = ring(&left, &right);
    buffer_t sent = buffer_new(MEMORY_DEVICE, 4 * (size_t)WORDS);
    buffer_t received = buffer_new(MEMORY_DEVICE, 16 * (size_t)WORDS);
    buffer_set_ramp(&sent, 100000 * (uint32_t)world_rank, 1);
    MPI_Neighbor_allgather(sent.data, WORDS, MPI_UINT32_T, received.data, 2 * WORDS, MPI_UINT32_T,
                           comm);
    check_words(&received, 0, left, 0);
    check_words(&received, 2 * WORDS, right, 0);
    buffer_free(&sent);
    buffer_free(&received);
    MPI_Comm_free(&comm);
}

static void between_groups(void)
{
    team_t *team = team_of_kind(TEAM_INTER);
    for (collective_t collective = BCAST; collective < DENSE_COLLECTIVES; collective++) {
        recipe_t recipe = recipe_for(collective, BLOCKING, 3000);
        recipe.no_empty_blocks = true;
        trial_run_forms(team, recipe, collective >= ALLTOALL ? "messages" : NULL);
    }
    team_free(team);
}

/* The job has no NCCL. */
static void dense_by_messages(void)
{
    for (collective_t collective = BCAST; collective < DENSE_COLLECTIVES; collective++) {
        recipe_t recipe = recipe_for(collective, BLOCKING, 30000);
        recipe.no_empty_blocks = true;
        trial_run(world, &recipe, "messages");
        trial_run_forms(world, recipe, collective != BCAST ? "messages" : "any");
        recipe.in_place = true;
        trial_run_forms(world, recipe, NULL);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"topologies", topologies},
                                        {"among-others", among_other_calls},
                                        {"one-array", halo_in_one_array},
                                        {"same-buffer", same_buffer_on_both_sides},
                                        {"spare-room", spare_room_in_receive},
                                        {"between-groups", between_groups},
                                        {"dense", dense_by_messages}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
