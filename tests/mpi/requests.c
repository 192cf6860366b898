/* Requests of nonblocking and persistent collectives behave like any other. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

enum {
    FEW = 6,
    HUNDREDS = 320
};

static trial_t *add_nth(batch_t *batch, const team_t *team, form_t form, int n)
{
    recipe_t recipe = recipe_for(n * 7 % DENSE_COLLECTIVES, form, 40 + n);
    recipe.no_empty_blocks = true;
    recipe_place(&recipe, n % 5 == 4 ? MEMORY_POOL : MEMORY_DEVICE);
    return batch_add(batch, team, &recipe);
}

typedef enum {
    BY_WAIT,
    BY_WAITALL,
    BY_WAITANY,
    BY_WAITSOME,
    BY_TEST,
    BY_TESTALL,
    BY_TESTANY,
    BY_TESTSOME,
    BY_GET_STATUS,
    WAYS
} way_t;

/* One call of that kind; returns how many more requests are now complete. */
static int advance(way_t way, MPI_Request *requests, int done)
{
    int flag = false, count = 0, indices[FEW];
    MPI_Status statuses[FEW];
    switch (way) {
    case BY_WAIT:
        MPI_Wait(&requests[FEW - 1 - done], statuses);
        return 1;
    case BY_WAITALL:
        MPI_Waitall(FEW, requests, statuses);
        return FEW;
    case BY_WAITANY:
        MPI_Waitany(FEW, requests, indices, statuses);
        return indices[0] != MPI_UNDEFINED;
    case BY_WAITSOME:
        MPI_Waitsome(FEW, requests, &count, indices, statuses);
        return count;
    case BY_TEST:
        MPI_Test(&requests[done], &flag, statuses);
        return flag;
    case BY_TESTALL:
        MPI_Testall(FEW, requests, &flag, statuses);
        return flag ? FEW : 0;
    case BY_TESTANY:
        MPI_Testany(FEW, requests, indices, &flag, statuses);
        return flag && indices[0] != MPI_UNDEFINED;
    case BY_TESTSOME:
        MPI_Testsome(FEW, requests, &count, indices, statuses);
        return count;
    default:
        MPI_Request_get_status(requests[done], &flag, statuses);
        return flag && MPI_Wait(&requests[done], statuses) == MPI_SUCCESS;
    }
}

static void complete_in_each_way(form_t form)
{
    batch_t *batch = batch_new();
    trial_t *trials[FEW];
    MPI_Request requests[FEW];
    for (int i = 0; i < FEW; i++)
        trials[i] = add_nth(batch, world, form, i);
    for (int round = 0; round < WAYS; round++) {
        batch_load(batch);
        routes_t before = routes_now();
        for (int i = 0; i < FEW; i++) {
            (form == PERSISTENT ? trial_init : trial_start)(trials[i]);
            requests[i] = trials[i]->request;
        }
        if (form == PERSISTENT)
            MPI_Startall(FEW, requests);
        for (int done = 0; done < FEW;)
            done += advance((round + world_rank) % WAYS, requests, done);
        for (int i = 0; i < FEW; i++) {
            CHECK((requests[i] == MPI_REQUEST_NULL) == (form == NONBLOCKING),
                  "completion left the wrong handle in a %s request", form_name(form));
            trials[i]->request = requests[i];
        }
        CHECK_ROUTE(before, expected_route(), FEW);
        batch_check(batch);
    }
    batch_free(batch);
}

static void wait_and_test(void)
{
    complete_in_each_way(NONBLOCKING);
    complete_in_each_way(PERSISTENT);
}

/* MPI orders the creation of persistent collectives, not their starts. */
static void persistent_in_any_order(void)
{
    batch_t *batch = batch_new();
    trial_t *trials[FEW];
    for (int i = 0; i < FEW; i++)
        trials[i] = add_nth(batch, world, PERSISTENT, i);
    for (int round = 0; round < 4; round++) {
        batch_load(batch);
        for (int i = 0; i < FEW; i++)
            trial_init(trials[i]);
        for (int i = 0; i < FEW; i++)
            trial_start(trials[((world_rank % 2 ? FEW - i : i) + round * world_rank) % FEW]);
        for (int i = 0; i < FEW; i++)
            trial_wait(trials[i]);
        batch_check(batch);
    }
    batch_free(batch);
}

static void persistent_never_started(void)
{
    batch_t *batch = batch_new();
    trial_t *trial = add_nth(batch, world, PERSISTENT, 0);
    int flag = false;
    batch_load(batch);
    trial_init(trial);
    MPI_Test(&trial->request, &flag, MPI_STATUS_IGNORE);
    CHECK(flag, "an inactive request is not complete");
    batch_free(batch);
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, 4 * KIB, expected_route());
}

static trial_t *add_to_crowd(batch_t *batch, int n)
{
    form_t form = n % 37 == 36 ? BLOCKING : n % 4 == 3 ? PERSISTENT : NONBLOCKING;
    if (n % 10 != 9)
        return add_nth(batch, world, form, n);
    recipe_t recipe = recipe_for(n % DENSE_COLLECTIVES, form, n);
    recipe_place(&recipe, n % 20 == 9 || world_rank == 1 ? MEMORY_HOST : MEMORY_DEVICE);
    return batch_add(batch, world, &recipe);
}

static void hundreds_outstanding(void)
{
    batch_t *batch = batch_new();
    trial_t *trials[HUNDREDS];
    MPI_Request barriers[HUNDREDS], duplicating = MPI_REQUEST_NULL;
    MPI_Comm copies[2] = {MPI_COMM_NULL, MPI_COMM_NULL};
    for (int n = 0; n < HUNDREDS; n++)
        trials[n] = add_to_crowd(batch, n);
    batch_load(batch);
    for (int n = 0; n < HUNDREDS; n++) {
        trial_start(trials[n]);
        barriers[n] = MPI_REQUEST_NULL;
        if (n % 25 == 10)
            MPI_Ibarrier(MPI_COMM_WORLD, &barriers[n]);
        if (n == 100)
            copies[0] = world_copy();
        if (n == 200)
            MPI_Comm_idup(MPI_COMM_WORLD, &copies[1], &duplicating);
        /* Open MPI's own nonblocking collectives cannot start while an idup is under way. */
        if (n == (expecting_gpu() ? 202 : 200))
            MPI_Wait(&duplicating, MPI_STATUS_IGNORE);
    }
    for (int n = 0; n < HUNDREDS; n++)
        trial_wait(trials[world_rank % 2 ? HUNDREDS - 1 - n : n]);
    MPI_Waitall(HUNDREDS, barriers, MPI_STATUSES_IGNORE);
    batch_check(batch);
    batch_free(batch);
    for (int i = 0; i < LENGTH(copies); i++) {
        sum_once(copies[i], MEMORY_DEVICE, 4 * KIB, expected_route());
        MPI_Comm_free(&copies[i]);
    }
}

/* The last rank starts only once the others have freed their handles. */
static void run_and_free(recipe_t recipe)
{
    team_t *team = team_new("a duplicate", world_copy());
    batch_t *batch = batch_new();
    trial_t *trial = batch_add(batch, team, &recipe);
    bool late = world_rank == world_size - 1, user_op = !recipe.operation->families;
    batch_load(batch);
    test_note("%s", recipe_describe(team, &recipe));
    if (user_op)
        trial->call.op = operation_create(recipe.operation);
    trial_init(trial);
    if (late)
        MPI_Barrier(world->reference);
    if (recipe.form == NONBLOCKING)
        trial_start(trial);
    trial_free_types(trial);
    if (user_op)
        MPI_Op_free(&trial->call.op);
    if (recipe.form == PERSISTENT)
        trial_start(trial);
    MPI_Comm_free(&team->comm);
    if (!late)
        MPI_Barrier(world->reference);
    trial_wait(trial);
    batch_check(batch);
    batch_free(batch);
    team_free(team);
}

static void handles_freed_early(void)
{
    static const collective_t collectives[] = {BCAST, ALLTOALLW, ALLREDUCE};
    for (form_t form = NONBLOCKING; form <= PERSISTENT; form++)
        for (int i = 0; i < LENGTH(collectives); i++) {
            recipe_t recipe = recipe_for(collectives[i], form, 300);
            recipe.element = element_of(MPI_UINT32_T);
            recipe.operation = operation_at(collectives[i] == ALLREDUCE ? USER_ORDERED : 0);
            recipe.group = 6;
            recipe_shape(&recipe, SHAPE_INDEXED);
            run_and_free(recipe);
        }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"wait-and-test", wait_and_test},
                                        {"persistent-in-any-order", persistent_in_any_order},
                                        {"persistent-never-started", persistent_never_started},
                                        {"hundreds-outstanding", hundreds_outstanding},
                                        {"handles-freed-early", handles_freed_early}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
