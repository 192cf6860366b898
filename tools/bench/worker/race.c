/* Entries take turns in rounds, so that drift in clocks and load hits them alike. They do not
 * alternate by sample: that could add a switch between GPU processes to each one. */
#include "tools/bench/worker/race.h"

#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/routes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define ROUNDS 5
#define MIN_SAMPLES 3
#define MAX_SAMPLES_PER_ROUND 1000
#define PILOT_SAMPLES 5
#define WARM_UP_CALLS 3
/* An exchange that takes this long gets one sample. */
#define VERY_SLOW_US 1e5
#define LONGEST_FACES_US 2e6

/* The time for each element of a face, once this job has had a very slow exchange of faces. */
static double slow_face_element_us;

race_t race_parse(char *text)
{
    race_t race = {.count = 1};
    for (const char *slash = text; (slash = strchr(slash, '/')); slash++)
        race.count++;
    race.entries = allocate((size_t)race.count, sizeof(entry_t));
    for (int i = 0; i < race.count; i++) {
        entry_parse(&race.entries[i], strsep(&text, "/"));
        race.entries[i].baseline = race.entries;
    }
    return race;
}

/* As between a program's steps. The driver is then slower to say that the default stream is idle
 * than after a context synchronisation. No rank begins while another is still being timed. */
static void step(entry_t *entry)
{
    starting_line();
    if (entry->method->begin_sample)
        entry->method->begin_sample(entry);
    gpu_keep_busy(NULL, 0, 1);
    CUDA(cuStreamSynchronize, NULL);
}

static double time_once(entry_t *entry)
{
    if (entry->stepped || entry->method->begin_sample)
        step(entry);
    starting_line();
    double start = now_us();
    entry->method->run(entry);
    double took = now_us() - start - entry->uncounted_us;
    if (entry->method->tidy)
        entry->method->tidy(entry);
    return entry->round_trips ? took / (2 * entry->round_trips) : took;
}

/* Every rank ends up with the same estimate, and so makes the same choices from it. */
static void take_samples(entry_t *entry, int count)
{
    double *fresh = entry->samples + entry->sample_count;
    double start = now_us();
    for (int i = 0; i < count; i++)
        fresh[i] = time_once(entry);
    starting_line();
    entry->sample_us = (now_us() - start) / count;
    MPI_Allreduce(MPI_IN_PLACE, &entry->sample_us, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, fresh, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    entry->sample_count += count;
    entry->estimate_us = median(entry->samples, entry->sample_count);
}

/* The first call pays for set-up. Later ones give the estimate, and count only if they are slow. */
static void run_pilot(entry_t *entry, double round_us)
{
    entry->samples = allocate(ROUNDS * MAX_SAMPLES_PER_ROUND + 1 + PILOT_SAMPLES, sizeof(double));
    time_once(entry);
    take_samples(entry, 1);
    if (entry->estimate_us < round_us) {
        take_samples(entry, PILOT_SAMPLES);
        entry->sample_count = 0;
    }
}

static bool is_very_slow(const entry_t *entry)
{
    return entry->call.exchange && entry->estimate_us >= VERY_SLOW_US;
}

static bool sends_faces(const entry_t *entry)
{
    return entry->collective->shape == SHAPE_FACES && entry->method->calls_mpi;
}

/* After a pause, a call over sockets can take milliseconds more, until its threads have settled. */
static void warm_up(entry_t *entry, double budget_us)
{
    for (int calls = 1; calls <= WARM_UP_CALLS && calls * entry->estimate_us < budget_us; calls++)
        time_once(entry);
}

static void run_round(entry_t *entry, bool first, double budget_us)
{
    double round_us = budget_us / ROUNDS;
    bool slow = entry->estimate_us >= round_us;
    int fewest = is_very_slow(entry) ? 1 : MIN_SAMPLES;
    if (slow && entry->sample_count >= MAX(fewest, budget_us / entry->estimate_us))
        return;

    entry_prepare(entry);
    if (first)
        run_pilot(entry, round_us);
    else
        warm_up(entry, budget_us);
    double affordable = round_us / entry->sample_us;
    if (!is_very_slow(entry) || !first || !entry->sample_count)
        take_samples(entry, (int)MAX(1, MIN(affordable, MAX_SAMPLES_PER_ROUND)));
    entry_check(entry);
    if (sends_faces(entry) && is_very_slow(entry))
        slow_face_element_us = entry->estimate_us / (double)entry->count;
}

static void measure_once(entry_t *entry)
{
    double mine = entry->method->measure(entry);
    MPI_Allreduce(&mine, &entry->estimate_us, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    entry->sample_count = 1;
}

static void report(entry_t *entry)
{
    const char *route = entry->sample_count ? route_of(entry) : "-";
    MPI_Allreduce(MPI_IN_PLACE, &entry->wrong, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
    const char *status = entry->wrong ? "wrong" : entry->sample_count ? "ok" : "skipped";
    if (job.rank == 0)
        printf("result %ld %s %.3f %d %s\n", entry->id, status, entry->estimate_us,
               entry->sample_count, route);
}

/* Without MPS, an MPI that copies a face element by element may switch processes for each one.
 * A small cube then shows that one sample of a large cube would outlast the rest of the job. */
static bool would_take_too_long(const entry_t *entry)
{
    return sends_faces(entry) && slow_face_element_us * (double)entry->count > LONGEST_FACES_US;
}

void race_run(race_t race, double budget_us)
{
    bool *can_run = allocate((size_t)race.count, sizeof(bool));
    for (int i = 0; i < race.count; i++)
        can_run[i] = entry_open(&race.entries[i]) && !would_take_too_long(&race.entries[i]);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < race.count; i++) {
            if (can_run[i] && !race.entries[i].method->measure)
                run_round(&race.entries[i], round == 0, budget_us);
            else if (can_run[i] && round == 0)
                measure_once(&race.entries[i]);
        }
    }
    for (int i = 0; i < race.count; i++)
        report(&race.entries[i]);
    for (int i = 0; i < race.count; i++)
        entry_close(&race.entries[i]);
    free(can_run);
    free(race.entries);
}
