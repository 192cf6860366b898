/* The ranks of this job: where they are, and how they wait for one another. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include <err.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    int rank, ranks;
    int node_rank, node_ranks;
    int ranks_per_gpu;
    double init_us;
    /* MPI_COMM_WORLD carries only the benchmark's own traffic. Host and device buffers have a
     * communicator each, since the plug-in treats one that has seen device buffers differently. */
    MPI_Comm host_comm, device_comm;
} job_t;

extern job_t job;

#define fail(...) errx(EXIT_FAILURE, __VA_ARGS__)

void *allocate(size_t count, size_t size);
double now_us(void);

/* Sorts the samples. */
double median(double *samples, int count);

/* Reads the rank's place on its node from mpirun's variables, so it works before MPI_Init. */
void job_locate(int ranks_per_gpu);
void job_start(void);
void job_stop(void);

/* Zeroed whole pages that the ranks of a node share until job_stop. */
void *job_shared_pages(size_t bytes);

void spin_until(const _Atomic uint64_t *word, uint64_t value);

/* Spins in shared memory and makes no MPI call within a node. */
void bare_barrier(void);

/* Keeps MPI progressing until all have arrived, and then releases them together. */
void starting_line(void);

#endif
