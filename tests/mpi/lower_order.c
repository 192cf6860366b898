/* Collectives reach the coll modules below the plug-in in the same order on every rank. Some of
 * those, such as coll/ucc, number all forms from one counter. Needs coll/recorder.
 *
 *   --host  host buffers only, and no CUDA
 */
#include "tests/mpi/recorder/record.h"
#include "tests/mpi/support/start.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

enum {
    ROUNDS = 24,
    CALLS = 5, /* in a round */
    DELAY_US = 3000
};

static record_t *record;

static void record_from_now(MPI_Comm comm)
{
    record = dlsym(RTLD_DEFAULT, RECORD_SYMBOL);
    CHECK(record, "coll/recorder is not loaded: add its folder to mca_base_component_path");
    *record = (record_t){.comm = comm};
}

static void compare_records(const team_t *team, int least)
{
    static record_t first;
    record->comm = MPI_COMM_NULL;
    first = *record;
    MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, team->reference);
    CHECK(record->count >= least && record->count <= MOST_RECORDED,
          "%d calls were recorded, not %d to %d", record->count, least, MOST_RECORDED);
    for (int i = 0; i < record->count; i++)
        CHECK(strcmp(record->calls[i].name, first.calls[i].name) == 0,
              "call %d below the plug-in is %s here, and \"%s\" on rank 0", i,
              record->calls[i].name, first.calls[i].name);
    CHECK(record->count == first.count, "%d calls were recorded here, and %d on rank 0",
          record->count, first.count);
}

/* Each rank is late once, and in the next round nobody is. */
static void delay(int round)
{
    if (round % (world_size + 1) != world_rank)
        return;
    usleep(DELAY_US);
    /* Calls that this rank has started get further than they had on the others. */
    for (int i = 0, found; i < 10; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void barrier_before_wait(void)
{
    team_t *team = team_unprimed("a copy of the world", world_copy());
    sum_t sum = sum_new(chosen_memory(), 64);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        test_note("round %d", round);
        sum_load(&sum, team->comm, (uint32_t)round);
        record_from_now(team->comm);
        sum_start(&sum, team->comm, &request);
        delay(round);
        MPI_Barrier(team->comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum_check(&sum);
        compare_records(team, 1);
    }
    sum_free(&sum);
    team_free(team);
}

typedef memory_t placer_t(uint64_t *own_state);

/* A user op makes a reduction on device buffers stage in any job. */
static recipe_t draw_call(uint64_t *state, uint64_t *own_state, placer_t *place)
{
    collective_t collective = random_below(state, DENSE_COLLECTIVES);
    form_t form = random_percent(state, 50) ? NONBLOCKING : random_below(state, FORMS);
    recipe_t recipe = recipe_for(collective, form, 2 + random_below(state, 3000));
    recipe.element = element_of(MPI_UINT32_T);
    if (random_percent(state, 70))
        recipe.operation = operation_at(USER_COMMUTATIVE);
    recipe_place(&recipe, place(own_state));
    return recipe;
}

/* Starts each trial, some with a barrier behind them. Returns the number of barriers. */
static int start_all(const team_t *team, trial_t **trials, MPI_Request *barriers, uint64_t *state)
{
    int count = 0;
    for (int i = 0; i < CALLS; i++) {
        delay(random_below(state, 3 * world_size));
        trial_start(trials[i]);
        barriers[i] = MPI_REQUEST_NULL;
        if (random_percent(state, 50))
            continue;
        if (random_percent(state, 50))
            MPI_Barrier(team->comm);
        else
            MPI_Ibarrier(team->comm, &barriers[i]);
        count++;
    }
    return count;
}

static void run_round(const team_t *team, int round, placer_t *place)
{
    uint64_t state = random_fork((uint64_t)round, 0);
    uint64_t own_state = random_fork((uint64_t)round, (uint64_t)world_rank + 1);
    batch_t *batch = batch_new();
    trial_t *trials[CALLS];
    MPI_Request barriers[CALLS];
    test_note("round %d", round);
    for (int i = 0; i < CALLS; i++) {
        recipe_t recipe = draw_call(&state, &own_state, place);
        trials[i] = batch_add(batch, team, &recipe);
    }
    batch_load(batch);
    record_from_now(team->comm);
    int barrier_count = start_all(team, trials, barriers, &state);
    for (int i = 0; i < CALLS; i++)
        trial_wait(trials[(i + world_rank) % CALLS]);
    MPI_Waitall(CALLS, barriers, MPI_STATUSES_IGNORE);
    batch_check(batch);
    compare_records(team, barrier_count);
    batch_free(batch);
}

/* Every few rounds on a new communicator, whose first calls the plug-in treats differently. */
static void run_rounds(placer_t *place)
{
    team_t *team = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 6 == 0) {
            team_free(team);
            team = team_unprimed("a copy of the world", world_copy());
        }
        run_round(team, round, place);
    }
    team_free(team);
}

static memory_t on_host(uint64_t *own_state)
{
    (void)own_state;
    return MEMORY_HOST;
}

static memory_t on_device(uint64_t *own_state)
{
    (void)own_state;
    return MEMORY_DEVICE;
}

static memory_t on_either(uint64_t *own_state)
{
    return random_percent(own_state, 30) ? MEMORY_HOST : MEMORY_DEVICE;
}

static void host_buffers(void)
{
    run_rounds(on_host);
}

static void device_buffers(void)
{
    run_rounds(on_device);
}

static void mixed_buffers(void)
{
    run_rounds(on_either);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"barrier-before-wait", barrier_before_wait},
                                        {"host-buffers", host_buffers},
                                        {"device-buffers", device_buffers},
                                        {"mixed-buffers", mixed_buffers}};
    return test_main_or_host(argc, argv, cases, LENGTH(cases));
}
