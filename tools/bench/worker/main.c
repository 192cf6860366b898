/* The MPI program behind ompi-nccl-bench, which alone is meant to start it:
 *
 *     bench-worker probe
 *     bench-worker before|after|never RANKS_PER_GPU BUDGET_US RACE...
 *
 * The first word of the second form says when CUDA starts, relative to MPI_Init. */
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"
#include "tools/bench/worker/race.h"
#include "tools/bench/worker/routes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_RACE 4

static void run_races(char **texts, int count, double budget_us)
{
    /* All are read first, so that the arenas are made large enough for each. */
    race_t *races = allocate((size_t)count, sizeof(race_t));
    for (int i = 0; i < count; i++)
        races[i] = race_parse(texts[i]);
    for (int i = 0; i < count; i++)
        race_run(races[i], budget_us);
    free(races);
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    setlinebuf(stderr);
    if (argc == 2 && strcmp(argv[1], "probe") == 0) {
        gpu_discover();
        printf("gpus %d %s\n", gpu.count, gpu.name);
        return EXIT_SUCCESS;
    }
    int ranks_per_gpu = argc > FIRST_RACE ? (int)strtol(argv[2], NULL, 10) : 0;
    if (ranks_per_gpu < 1)
        fail("this program is part of ompi-nccl-bench; run that instead");

    job_locate(ranks_per_gpu);
    if (strcmp(argv[1], "before") == 0)
        gpu_start();
    job_start();
    if (strcmp(argv[1], "after") == 0)
        gpu_start();
    routes_start();
    if (job.rank == 0)
        printf("plug-ins: %s\n", plugin_library() ? plugin_library() : "off");

    run_races(argv + FIRST_RACE, argc - FIRST_RACE, strtod(argv[3], NULL));

    starting_line();
    floor_stop();
    nccl_stop();
    starting_line();
    routes_stop();
    job_stop();
    return EXIT_SUCCESS;
}
