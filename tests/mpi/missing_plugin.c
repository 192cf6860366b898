/* One rank runs without the collectives plug-in, and so has host buffers. The others stage.
 *
 *   --lacking=RANK  the rank that the job starts without it
 */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

static bool lacks_plugin(void)
{
    return world_rank == option_number("lacking", 0);
}

static void run_all(const team_t *team, memory_t memory)
{
    const char *route = lacks_plugin() ? NULL : memory == MEMORY_HOST ? "pass" : "staged";
    for (collective_t collective = 0; collective < DENSE_COLLECTIVES; collective++) {
        /* The first is large enough to be agreed on, and to be staged in chunks. */
        recipe_t recipe = recipe_for(collective, BLOCKING, collective ? 500 : AGREED_BYTES / 2);
        recipe_place(&recipe, lacks_plugin() ? MEMORY_HOST : memory);
        trial_run_forms(team, recipe, route);
        MPI_Barrier(team->comm);
    }
}

static void host_buffers(void)
{
    run_all(world, MEMORY_HOST);
}

static void device_buffers(void)
{
    run_all(world, MEMORY_DEVICE);
}

static void new_communicator(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
    team_t *team = team_unprimed("the reversed world", reversed);
    run_all(team, MEMORY_DEVICE);
    team_free(team);
}

/* A communicator without that rank loses nothing. */
static void among_the_others(void)
{
    MPI_Comm others;
    MPI_Comm_split(MPI_COMM_WORLD, lacks_plugin(), 0, &others);
    if (!lacks_plugin())
        sum_once(others, MEMORY_DEVICE, AGREED_BYTES, "gpu");
    MPI_Comm_free(&others);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"host-buffers", host_buffers},
                                        {"device-buffers", device_buffers},
                                        {"new-communicator", new_communicator},
                                        {"among-the-others", among_the_others}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
