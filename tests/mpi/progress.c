/* Legal MPI never deadlocks. Messages force each order of events, so a fault here is a hang. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

static void tell(int rank)
{
    MPI_Send(NULL, 0, MPI_BYTE, rank < 0 || rank >= world_size ? MPI_PROC_NULL : rank, 0,
             world->reference);
}

static void hear(int rank)
{
    MPI_Recv(NULL, 0, MPI_BYTE, rank < 0 || rank >= world_size ? MPI_PROC_NULL : rank, 0,
             world->reference, MPI_STATUS_IGNORE);
}

/* Each rank starts only after the one before it has returned from its start. */
static void start_in_turn(const team_t *team, recipe_t recipe, int direction)
{
    batch_t *batch = batch_new();
    trial_t *trial = batch_add(batch, team, &recipe);
    test_note("%s", recipe_describe(team, &recipe));
    batch_load(batch);
    trial_init(trial);
    hear(world_rank - direction);
    trial_start(trial);
    tell(world_rank + direction);
    trial_wait(trial);
    batch_check(batch);
    batch_free(batch);
}

/* Run first and with --unprimed, this covers the first GPU call of the process. */
static void first_start_returns(void)
{
    for (form_t form = NONBLOCKING; form <= PERSISTENT; form++) {
        team_t *fresh = team_unprimed("a new communicator", world_copy());
        start_in_turn(fresh, recipe_for(ALLREDUCE, form, AGREED_BYTES / sizeof(float)),
                      form == NONBLOCKING ? 1 : -1);
        team_free(fresh);
    }
}

static void every_start_returns(void)
{
    prime(MPI_COMM_WORLD);
    for (int i = 0; i < 2 * DENSE_COLLECTIVES; i++) {
        recipe_t recipe = recipe_for(i / 2, i % 2 ? PERSISTENT : NONBLOCKING, 3000);
        recipe_place(&recipe, i % 3 ? MEMORY_DEVICE : MEMORY_POOL);
        start_in_turn(world, recipe, i % 4 < 2 ? 1 : -1);
    }
}

/* A rank does its part of a collective while it waits for something else. */
static void collective_during_receive(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 256 * KIB);
    for (int busy = 0; busy < world_size; busy++) {
        MPI_Request request;
        sum_load(&sum, MPI_COMM_WORLD, (uint32_t)busy);
        sum_start(&sum, MPI_COMM_WORLD, &request);
        if (world_rank == busy)
            hear((busy + 1) % world_size);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (world_rank == (busy + 1) % world_size)
            tell(busy);
        sum_check(&sum);
    }
    sum_free(&sum);
}

/* And its part of a message while it waits in a collective. A strided type needs the sender. */
static void send_during_collective(void)
{
    const int count = MIB / 2;
    buffer_t message = buffer_new(MEMORY_HOST, 2 * (size_t)count);
    MPI_Datatype strided = shape_create(SHAPE_VECTOR, MPI_BYTE, count);
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank == 0)
        MPI_Issend(message.data, 1, strided, 1, 0, MPI_COMM_WORLD, &request);
    if (world_rank == 1)
        MPI_Recv(message.data, 1, strided, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, 4 * KIB, expected_route());
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&strided);
    buffer_free(&message);
}

enum {
    TEAMS = 3
};

/* One rank finishes each call before it starts the next; the others start all, in any order. */
static void run_in_own_order(trial_t **trials, int round)
{
    bool one_by_one = round % 2 && world_rank == round / 2 % world_size;
    for (int i = 0; i < TEAMS; i++) {
        trial_t *trial = trials[((world_rank % 2 ? TEAMS - i : i) + world_rank + round) % TEAMS];
        trial_start(trial);
        if (one_by_one)
            trial_wait(trial);
    }
    for (int i = 0; i < TEAMS; i++)
        trial_wait(trials[i]);
}

static void communicators_in_any_order(void)
{
    team_t *teams[TEAMS] = {world, team_new("a duplicate", world_copy()),
                            team_of_kind(TEAM_REVERSED)};
    batch_t *batch = batch_new();
    for (int round = 0; round < 24; round++) {
        trial_t *trials[TEAMS];
        for (int i = 0; i < TEAMS; i++) {
            recipe_t recipe = recipe_for((round + 5 * i) % DENSE_COLLECTIVES, NONBLOCKING, 9000);
            recipe.no_empty_blocks = true;
            recipe_place(&recipe, round % 3 ? MEMORY_DEVICE : MEMORY_POOL);
            trials[i] = batch_add(batch, teams[i], &recipe);
        }
        test_note("round %d", round);
        batch_load(batch);
        routes_t before = routes_now();
        run_in_own_order(trials, round);
        CHECK_ROUTE(before, expected_route(), TEAMS);
        batch_check(batch);
        batch_clear(batch);
    }
    batch_free(batch);
    team_free(teams[1]);
    team_free(teams[2]);
}

static void blocking_call_overtakes(void)
{
    MPI_Comm other = world_copy();
    MPI_Request request;
    sum_t early = sum_new(MEMORY_POOL, 64 * KIB), late = sum_new(MEMORY_POOL, 64 * KIB);
    for (int round = 0; round < 4; round++) {
        bool starts_first = (world_rank + round) % 2;
        sum_load(&early, other, (uint32_t)round);
        if (starts_first)
            sum_start(&early, other, &request);
        sum_run(&late, MPI_COMM_WORLD, (uint32_t)round + 100);
        if (!starts_first)
            sum_start(&early, other, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum_check(&early);
    }
    sum_free(&early);
    sum_free(&late);
    MPI_Comm_free(&other);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"first-start-returns", first_start_returns},
                                        {"every-start-returns", every_start_returns},
                                        {"collective-during-receive", collective_during_receive},
                                        {"send-during-collective", send_during_collective},
                                        {"communicators-in-any-order", communicators_in_any_order},
                                        {"blocking-call-overtakes", blocking_call_overtakes}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
