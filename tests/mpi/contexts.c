/* Collectives from any thread and in any context. Needs --threads. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/draw.h"

#include <pthread.h>
#include <string.h>

enum {
    THREADS = 3
};

static CUcontext current_context(void)
{
    CUcontext context;
    CU(cuCtxGetCurrent(&context));
    return context;
}

/* NCCL works in primary contexts only, so a call in another one may be staged. */
static const char *route_in_created_context(void)
{
    return strcmp(expected_route(), "nccl") == 0 ? "any" : expected_route();
}

static void call_keeping_context(trial_t *trial, const char *route)
{
    CUcontext before = current_context();
    trial_call(trial, route);
    CHECK(current_context() == before, "the call changed the thread's current context");
}

static void *call_without_context(void *trial)
{
    call_keeping_context(trial, expected_route());
    return NULL;
}

static void call_on_new_thread(trial_t *trial)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, call_without_context, trial) == 0, "no thread");
    pthread_join(thread, NULL);
}

static void run_by(void (*call)(trial_t *), const recipe_t *recipe)
{
    batch_t *batch = batch_new();
    trial_t *trial = batch_add(batch, world, recipe);
    batch_load(batch);
    call(trial);
    batch_check(batch);
    batch_free(batch);
}

static void call_each_kind(void (*call)(trial_t *))
{
    for (int kind = 0; kind < MEMORY_PINNED; kind++) {
        recipe_t recipe = recipe_for(kind % 2 ? ALLTOALL : ALLREDUCE, kind % FORMS, MIB / 4);
        recipe_place(&recipe, kind);
        recipe.count = kind == 0 ? recipe.count : 5000;
        run_by(call, &recipe);
    }
}

/* Run first and with --unprimed, this covers the plug-in's set-up too. */
static void no_current_context(void)
{
    call_each_kind(call_on_new_thread);
}

static int last_rank_idles(int from, int to)
{
    return from == world_size - 1 || to == world_size - 1 ? 0 : 100;
}

/* With no data and no context, a rank still belongs to the GPU that it has been using. */
static void no_context_and_no_data(void)
{
    for (form_t form = 0; form < FORMS; form++) {
        recipe_t recipe = recipe_for(ALLTOALLV, form, 1);
        recipe.block = last_rank_idles;
        run_by(call_on_new_thread, &recipe);
    }
}

static CUcontext bystander;

/* Pool and virtual memory belong to no context, so for them the current one counts. */
static void call_in_bystander(trial_t *trial)
{
    memory_t kind = trial->recipe.placements[SEND].memory;
    bool contextless = kind == MEMORY_POOL || kind == MEMORY_VIRTUAL;
    CU(cuCtxPushCurrent(bystander));
    call_keeping_context(trial, contextless ? route_in_created_context() : expected_route());
    CU(cuCtxPopCurrent(&bystander));
}

static void other_context_current(void)
{
    bystander = gpu_create_context();
    CU(cuCtxPopCurrent(&bystander));
    call_each_kind(call_in_bystander);
    CU(cuCtxDestroy(bystander));
}

static void run_some(const char *route)
{
    for (form_t form = 0; form < FORMS; form++) {
        recipe_t recipe = recipe_for(form == NONBLOCKING ? ALLGATHER : ALLREDUCE, form, 6000);
        trial_run(world, &recipe, route);
    }
}

/* First on odd ranks, then on all. */
static void created_context(void)
{
    for (int everyone = 0; everyone < 2; everyone++) {
        CUcontext context = everyone || world_rank % 2 ? gpu_create_context() : NULL;
        run_some(route_in_created_context());
        if (context)
            CU(cuCtxDestroy(context));
        run_some(expected_route());
    }
}

/* Needs two devices. The ranks' grouping by GPU changes under one communicator. */
static void switch_device(void)
{
    static const unsigned on_second[] = {0x0, 0x2, 0xa, 0xf, 0x1, 0x0};
    for (int round = 0; round < LENGTH(on_second); round++) {

        gpu_use((CUdevice)(on_second[round] >> world_rank & 1));
        run_some(expecting_gpu() ? "gpu" : "any");
    }
}

/* Needs two devices. */
static void buffers_on_two_devices(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 64 * KIB);
    if (world_rank == 1) {
        buffer_free(&sum.receive);
        gpu_use(1);
        sum.receive = buffer_new(MEMORY_DEVICE, 64 * KIB);
    }
    sum_run(&sum, MPI_COMM_WORLD, 1);
    sum_free(&sum);
    gpu_use(gpu_device());
}

typedef struct {
    team_t *team;
    uint64_t seed;
    long suited; /* calls that should have run on the GPU */
} worker_t;

static void *work(void *argument)
{
    static const appetite_t appetite = {
        .most_bytes = 16 * KIB, .staging_percent = 8, .unexported_percent = 25};
    worker_t *worker = argument;
    gpu_use(gpu_device());
    batch_t *batch = batch_new();
    for (long call = 0; call < option_number("calls", 60); call++) {
        draw_t draw = draw_recipe(random_next(&worker->seed), TEAM_WORLD, &appetite);
        trial_t *trial = batch_add(batch, worker->team, &draw.recipe);
        for (long run = draw.recipe.form == PERSISTENT ? option_number("repeats", 1) : 1; run > 0;
             run--) {
            worker->suited += draw.suits_gpu && trial->has_data;
            batch_load(batch);
            trial_call(trial, NULL);
            batch_check(batch);
        }
        batch_clear(batch);
    }
    MPI_Barrier(worker->team->reference);
    batch_free(batch);
    return NULL;
}

static void concurrent_threads(void)
{
    worker_t workers[THREADS];
    pthread_t threads[THREADS];
    long suited = 0;
    element_count();
    for (int i = 0; i < THREADS; i++)
        workers[i] = (worker_t){.team = i ? team_new("a duplicate", world_copy())
                                          : team_of_kind(TEAM_REVERSED),
                                .seed = (uint64_t)(option_number("seed", 1) * THREADS + i)};
    routes_t before = routes_now();
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, &workers[i]) == 0, "no thread");
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        suited += workers[i].suited;
    }
    routes_t made = routes_since(before);
    CHECK(!expecting_gpu() || made.gpu >= suited, "%ld calls ran on the GPU, not %ld", made.gpu,
          suited);
    for (int i = 0; i < THREADS; i++)
        team_free(workers[i].team);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"no-current-context", no_current_context},
                                        {"no-context-and-no-data", no_context_and_no_data},
                                        {"other-context-current", other_context_current},
                                        {"created-context", created_context},
                                        {"switch-device", switch_device},
                                        {"buffers-on-two-devices", buffers_on_two_devices},
                                        {"concurrent-threads", concurrent_threads}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
