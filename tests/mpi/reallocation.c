/* A persistent request whose buffers are freed, and allocated again at the same address, uses the
 * new ones. */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/trial/prepared.h"

enum {
    ROUNDS = 6
};

static void start_and_check(prepared_t *prepared, MPI_Request *request, int run)
{
    prepared_load(prepared, run);
    routes_t before = routes_now();
    MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (prepared->trial.has_data)
        CHECK_ROUTE(before, expected_route(), 1);
    prepared_check(prepared, run);
}

/* All ranks reallocate at first, then one rank in each round, then nobody. */
static void restart(const recipe_t *recipe, int side)
{
    prepared_t *prepared = prepared_new(world, recipe, ROUNDS);
    MPI_Request request;
    int kept = 0;
    prepared_call(prepared, world->comm, &request);
    for (int round = 0; round < ROUNDS; round++) {
        test_note("round %d of %s", round, recipe_describe(world, recipe));
        for (long run = 0; run < option_number("repeats", 1); run++)
            start_and_check(prepared, &request, round + (int)run);
        bool mine = round == 0 || (round < ROUNDS - 2 && (round - 1) % world_size == world_rank);
        int moved = mine && !prepared_reallocate(prepared, side);
        MPI_Allreduce(MPI_IN_PLACE, &moved, 1, MPI_INT, MPI_LOR, world->reference);
        kept += !moved && round < ROUNDS - 2;
        if (moved) {
            MPI_Request_free(&request);
            prepared_call(prepared, world->comm, &request);
        }
    }
    CHECK(kept > 0, "the driver never reused an address, so this showed nothing");
    MPI_Request_free(&request);
    prepared_free(prepared);
}

static void restart_each(int side)
{
    for (collective_t collective = 0; collective < DENSE_COLLECTIVES; collective++) {
        recipe_t recipe = recipe_for(collective, PERSISTENT, 3000);
        restart(&recipe, side);
    }
}

static void send_buffer(void)
{
    restart_each(SEND);
}

static void receive_buffer(void)
{
    restart_each(RECEIVE);
}

/* The driver gives a large buffer a mapping of its own, and puts small ones together. */
static void large_buffer(void)
{
    recipe_t recipe = recipe_for(BCAST, PERSISTENT, 2 * MIB / sizeof(float));
    restart(&recipe, RECEIVE);
}

static void in_place(void)
{
    recipe_t recipe = recipe_for(ALLREDUCE, PERSISTENT, 3000);
    recipe.in_place = true;
    restart(&recipe, RECEIVE);
}

static void derived_type(void)
{
    recipe_t recipe = recipe_for(ALLGATHER, PERSISTENT, 300);
    recipe.group = 10;
    recipe_shape(&recipe, SHAPE_VECTOR);
    restart(&recipe, SEND);
    restart(&recipe, RECEIVE);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"send-buffer", send_buffer},
                                        {"receive-buffer", receive_buffer},
                                        {"large-buffer", large_buffer},
                                        {"in-place", in_place},
                                        {"derived-type", derived_type}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
