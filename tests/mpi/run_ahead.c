/* A rank with host buffers never waits for its peers on the plug-in's account.
 *
 * One rank only sends in a small collective: it is the root of a Bcast, or a leaf of a Reduce or
 * Gather. It then sends a message, which the others await before they join. MPI does not promise
 * that this finishes, but it does in Open MPI, and programs rely on it.
 *
 *   --calls=N  of each kind      --host  no CUDA
 */
#include "tests/mpi/support/start.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/prepared.h"

typedef struct {
    bool after_device; /* device collectives come first, and now and then in between */
    bool behind_ibcast;
    bool device_peers;
    int stride; /* calls that the rank makes before it lets the others go */
} scene_t;

typedef struct {
    const scene_t *scene;
    team_t *team;
    prepared_t *prepared;
    MPI_Request request;
    int early_rank;
} series_t;

static void await_early_rank(const series_t *series)
{
    if (world_rank != series->early_rank)
        MPI_Recv(NULL, 0, MPI_BYTE, series->early_rank, 0, series->team->comm, MPI_STATUS_IGNORE);
}

static void let_others_go(const series_t *series)
{
    for (int rank = 0; rank < world_size && world_rank == series->early_rank; rank++)
        if (rank != world_rank)
            MPI_Send(NULL, 0, MPI_BYTE, rank, 0, series->team->comm);
}

/* A persistent request is created in the first call, so that this must not wait either. */
static void make_one_call(series_t *series, int number)
{
    const recipe_t *recipe = &series->prepared->trial.recipe;
    test_note("call %d of %s", number + 1, recipe_describe(series->team, recipe));
    prepared_load(series->prepared, number);
    if (series->request == MPI_REQUEST_NULL)
        prepared_call(series->prepared, series->team->comm, &series->request);
    if (recipe->form == PERSISTENT)
        MPI_Start(&series->request);
    MPI_Wait(&series->request, MPI_STATUS_IGNORE);
    prepared_check(series->prepared, number);
}

static void start_ibcast(const series_t *series, buffer_t *buffer, MPI_Request *request)
{
    *buffer = buffer_new(chosen_memory(), 16 * KIB);
    buffer_set_ramp(buffer, (uint32_t)world_rank, 1);
    MPI_Ibcast(buffer->data, (int)buffer->bytes, MPI_BYTE, series->early_rank, series->team->comm,
               request);
}

static void run_stride(series_t *series, int first)
{
    buffer_t buffer = {0};
    MPI_Request ibcast;
    await_early_rank(series);
    if (series->scene->behind_ibcast)
        start_ibcast(series, &buffer, &ibcast);
    for (int number = first; number < first + series->scene->stride; number++)
        make_one_call(series, number);
    let_others_go(series);
    if (buffer.data) {
        MPI_Wait(&ibcast, MPI_STATUS_IGNORE);
        buffer_check_ramp(&buffer, (uint32_t)series->early_rank, 1);
        buffer_free(&buffer);
    }
}

static void run_series(const scene_t *scene, collective_t collective, form_t form, int calls)
{
    series_t series = {.scene = scene,
                       .team = team_unprimed("a copy of the world", world_copy()),
                       .request = MPI_REQUEST_NULL,
                       .early_rank = collective == BCAST ? 0 : world_size - 1};
    /* libnbc's Reduce has leaves only if there are fewer elements than ranks. */
    recipe_t recipe = recipe_for(collective, form, collective == REDUCE ? 1 : 2);
    bool on_device = scene->device_peers && world_rank != series.early_rank;
    recipe.element = element_of(MPI_INT);
    recipe.root = 0;
    recipe_place(&recipe, on_device ? chosen_memory() : MEMORY_HOST);
    series.prepared = prepared_new(series.team, &recipe, calls);
    for (int number = 0; number < calls; number += scene->stride) {
        if (scene->after_device && (number == 0 || number == 5 || number == 100))
            sum_once(series.team->comm, chosen_memory(), number ? 16 * KIB : AGREED_BYTES, NULL);
        run_stride(&series, number);
    }
    if (series.request != MPI_REQUEST_NULL)
        MPI_Request_free(&series.request);
    /* The ranks must still be in step when device buffers come. */
    sum_once(series.team->comm, chosen_memory(), AGREED_BYTES,
             chosen_memory() == MEMORY_DEVICE ? expected_route() : NULL);
    prepared_free(series.prepared);
    team_free(series.team);
}

static void run_scene(scene_t scene, int calls)
{
    static const collective_t collectives[] = {BCAST, REDUCE, GATHER};
    for (int i = 0; i < LENGTH(collectives); i++)
        for (form_t form = BLOCKING; form < FORMS; form++)
            run_series(&scene, collectives[i], form, (int)option_number("calls", calls));
}

static void before_device(void)
{
    run_scene((scene_t){.stride = 1}, 300);
}

static void after_device(void)
{
    run_scene((scene_t){.after_device = true, .stride = 1}, 300);
}

static void far_ahead(void)
{
    run_scene((scene_t){.after_device = true, .stride = 100}, 300);
}

static void device_peers(void)
{
    run_scene((scene_t){.after_device = true, .device_peers = true, .stride = 1}, 20);
}

static void behind_ibcast(void)
{
    run_scene((scene_t){.behind_ibcast = true, .stride = 1}, 10);
    run_scene((scene_t){.after_device = true, .behind_ibcast = true, .stride = 1}, 10);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"before-device", before_device},
                                        {"after-device", after_device},
                                        {"far-ahead", far_ahead},
                                        {"device-peers", device_peers},
                                        {"behind-ibcast", behind_ibcast}};
    return test_main_or_host(argc, argv, cases, LENGTH(cases));
}
