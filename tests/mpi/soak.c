/* A long seeded mix of everything, with every byte of every result checked. Needs --threads.
 *
 *   --collectives=N --seed=N
 *   --round=N      start from this round; --verbose prints each start and wait
 *   --resets=N     device resets on one rank or all, one after each of the first N reports
 *   --own-gpu      no other job uses the card, so its free memory must stay flat too
 *
 * Calls come in batches, whose buffers are loaded and checked together.
 */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/usage.h"
#include "tests/mpi/trial/draw.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    TRIALS = 200,
    REPORTS = 10
};

static team_t *teams[TEAM_KINDS];

typedef struct {
    trial_t *trials[TRIALS];
    int count;
    bool verbose;
    int window;   /* calls left outstanding */
    uint64_t own; /* this rank's own draws, for delays */
} round_t;

static void draw_round(round_t *round, batch_t *batch, uint64_t seed)
{
    bool large = random_percent(&seed, 2), plain = random_percent(&seed, 50);
    appetite_t appetite = {.most_bytes = large ? 256 * KIB : KIB,
                           .staging_percent = plain ? 0 : 4,
                           .unexported_percent = plain ? 0 : 20};
    /* Only the calls of a short round recur soon enough to become graphs. */
    round->count = large || random_percent(&seed, 30) ? TRIALS / 20 : TRIALS;
    round->window = random_percent(&seed, 50) ? 0 : random_below(&seed, 24);
    round->own = random_fork(seed, (uint64_t)world_rank);
    for (int i = 0; i < round->count; i++) {
        team_kind_t kind = plain ? TEAM_WORLD : draw_team_kind(random_next(&seed));
        if (!teams[kind])
            teams[kind] = team_of_kind(kind);
        draw_t draw = draw_recipe(random_next(&seed), kind, &appetite);
        /* Open MPI leaks the schedule of each persistent request that it frees: make few. */
        if (!draw.suits_gpu && draw.recipe.form == PERSISTENT && (large || i % 16 != 0))
            draw.recipe.form = NONBLOCKING;
        round->trials[i] = batch_add(batch, teams[kind], &draw.recipe);
    }
}

static void dawdle(uint64_t *own)
{
    int roll = random_below(own, 10000);
    if (roll == 0)
        usleep(5000);
    else if (roll < 30)
        usleep((useconds_t)random_below(own, 100));
}

static trial_t *announce(const round_t *round, const char *verb, int index)
{
    trial_t *trial = round->trials[index];
    if (round->verbose)
        printf("rank %d %s %d: %s\n", world_rank, verb, index,
               recipe_describe(trial->team, &trial->recipe));
    return trial;
}

static void *make_calls(void *argument)
{
    round_t *round = argument;
    for (int i = 0; i < round->count + round->window; i++) {
        dawdle(&round->own);
        if (i < round->count)
            trial_start(announce(round, "starts", i));
        if (i >= round->window)
            trial_wait(announce(round, "waits for", i - round->window));
    }
    return NULL;
}

/* The same trials run again on new data, which restarts their persistent requests. */
static long run_round(batch_t *batch, uint64_t seed)
{
    round_t round = {.verbose = option_number("verbose", 0)};
    int repeats = 1 + random_below(&seed, 4);
    draw_round(&round, batch, random_next(&seed));
    if (round.count < TRIALS && repeats == 4)
        repeats = (int)option_number("repeats", repeats);
    for (int repeat = 0; repeat < repeats; repeat++) {
        pthread_t thread; /* which has no current context */
        batch_load(batch);
        if (random_percent(&round.own, 90))
            make_calls(&round);
        else
            CHECK(pthread_create(&thread, NULL, make_calls, &round) == 0 &&
                      pthread_join(thread, NULL) == 0,
                  "no thread");
        batch_check(batch);
    }
    batch_clear(batch);
    return (long)repeats * round.count;
}

static batch_t *reallocate(batch_t *batch, bool reset)
{
    batch_free(batch);
    if (reset) {
        gpu_reset();
        gpu_start();
    }
    return batch_new();
}

/* Between rounds a rank may free its buffers, and all may replace a communicator. */
static batch_t *churn(batch_t *batch, uint64_t seed)
{
    uint64_t own = random_fork(seed, (uint64_t)world_rank);
    if (random_percent(&seed, 2)) {
        team_kind_t kind = TEAM_REVERSED + random_below(&seed, TEAM_KINDS - TEAM_REVERSED);
        team_free(teams[kind]);
        teams[kind] = NULL;
    }
    return random_percent(&own, 4) ? reallocate(batch, false) : batch;
}

/* Measured with no buffers allocated and every communicator in use, so that reports compare. */
static usage_t report(long done, double start)
{
    for (team_kind_t kind = 0; kind < TEAM_KINDS; kind++)
        if (!teams[kind])
            teams[kind] = team_of_kind(kind);
    MPI_Barrier(world->reference);
    usage_t usage = usage_now();
    routes_t routes = routes_now();
    MPI_Allreduce(MPI_IN_PLACE, &usage, sizeof usage / sizeof(long), MPI_LONG, MPI_MAX,
                  world->reference);
    if (world_rank == 0)
        printf("%8ld collectives, %5.1f s: shared %ld, nccl %ld, staged %ld; largest rank: heap "
               "%ld KiB, resident %ld MiB, %ld descriptors; device %ld MiB\n",
               done, MPI_Wtime() - start, routes.shared, routes.nccl, routes.staged,
               usage.heap >> 10, usage.resident >> 20, usage.descriptors, usage.device >> 20);
    return usage;
}

/* Pools grow, and resets empty them, so the end is compared with the first half's peak. */
static void check_flat(const usage_t usage[REPORTS])
{
    usage_t settled = {0}, end = usage[REPORTS - 1];
    for (int i = 0; i < REPORTS / 2; i++) {
        settled.heap = MAX(settled.heap, usage[i].heap);
        settled.descriptors = MAX(settled.descriptors, usage[i].descriptors);
        settled.device = MAX(settled.device, usage[i].device);
    }
    long device_slack = (long)(64 * MIB) * world_size;
    CHECK(end.heap - settled.heap < (long)(8 * MIB), "the heap grew by %ld bytes",
          end.heap - settled.heap);
    CHECK(end.descriptors - settled.descriptors < 32, "%ld more descriptors are open",
          end.descriptors - settled.descriptors);
    CHECK(!option_number("own-gpu", 0) || end.device - settled.device < device_slack,
          "device memory grew by %ld bytes", end.device - settled.device);
    CHECK(plugin_level("device_bytes") < 128 * MIB, "the plug-in holds %zu bytes of the device",
          plugin_level("device_bytes"));
}

static void soak(void)
{
    long total = option_number("collectives", 10000), seed = option_number("seed", 1);
    long resets = option_number("resets", 0), done = 0, rounds = option_number("round", 0);
    double start = MPI_Wtime();
    usage_t usage[REPORTS];
    batch_t *batch = batch_new();
    routes_t before = routes_now();
    teams[TEAM_WORLD] = world;
    for (int part = 0; part < REPORTS; part++) {
        while (done < total * (part + 1) / REPORTS) {
            uint64_t state = random_fork((uint64_t)seed, (uint64_t)rounds);
            test_note("round %ld of seed %ld, after %ld collectives", rounds++, seed, done);
            done += run_round(batch, random_next(&state));
            batch = churn(batch, random_next(&state));
        }
        batch = reallocate(batch, false);
        usage[part] = report(done, start);
        if (part < resets)
            batch = reallocate(batch, part % (world_size + 1) == world_rank || part % 3 == 2);
    }
    batch_free(batch);
    check_flat(usage);
    routes_t made = routes_since(before);
    CHECK(!expecting_gpu() || 2 * (made.gpu) > done, "only %ld of %ld calls ran on the GPU",
          made.gpu, done);
    for (team_kind_t kind = TEAM_REVERSED; kind < TEAM_KINDS; kind++)
        team_free(teams[kind]);
}

int main(int argc, char **argv)
{
    return world_main(argc, argv, &(test_case_t){"soak", soak}, 1);
}
