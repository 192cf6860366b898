#include "tools/bench/worker/job.h"

#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A few milliseconds: only a rank that shares its core ever gets that far. */
#define SPINS_BEFORE_YIELD (1 << 22)

typedef struct {
    _Alignas(128) _Atomic uint64_t arrivals;
    _Alignas(128) _Atomic uint64_t released;
} barrier_t;

job_t job;

static MPI_Comm node_comm, node_leaders;
static MPI_Win windows[2];
static size_t window_count;
static barrier_t *barrier;
static uint64_t barriers_passed;
static long spins_before_yield;

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        fail("no host memory for %zu items of %zu bytes; choose smaller --sizes", count, size);
    return memory;
}

double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *samples, int count)
{
    qsort(samples, (size_t)count, sizeof(double), ascending);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static int from_mpirun(const char *variable)
{
    const char *text = getenv(variable);
    if (!text)
        fail("%s is not set; ompi-nccl-bench starts this program through mpirun", variable);
    return (int)strtol(text, NULL, 10);
}

void job_locate(int ranks_per_gpu)
{
    job.ranks = from_mpirun("OMPI_COMM_WORLD_SIZE");
    job.node_rank = from_mpirun("OMPI_COMM_WORLD_LOCAL_RANK");
    job.node_ranks = from_mpirun("OMPI_COMM_WORLD_LOCAL_SIZE");
    job.ranks_per_gpu = ranks_per_gpu;
    spins_before_yield = job.node_ranks > sysconf(_SC_NPROCESSORS_ONLN) ? 0 : SPINS_BEFORE_YIELD;
}

void job_start(void)
{
    double start = now_us();
    MPI_Init(NULL, NULL);
    job.init_us = now_us() - start;

    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &job.host_comm);
    MPI_Comm_dup(MPI_COMM_WORLD, &job.device_comm);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, job.node_rank, MPI_INFO_NULL,
                        &node_comm);
    bool leads = job.node_rank == 0 && job.node_ranks < job.ranks;
    MPI_Comm_split(MPI_COMM_WORLD, leads ? 0 : MPI_UNDEFINED, 0, &node_leaders);
    barrier = job_shared_pages(sizeof *barrier);
}

void job_stop(void)
{
    while (window_count)
        MPI_Win_free(&windows[--window_count]);
    if (node_leaders != MPI_COMM_NULL)
        MPI_Comm_free(&node_leaders);
    MPI_Comm_free(&node_comm);
    MPI_Comm_free(&job.device_comm);
    MPI_Comm_free(&job.host_comm);
    MPI_Finalize();
}

void *job_shared_pages(size_t bytes)
{
    if (window_count == COUNT_OF(windows))
        fail("too many shared windows");
    MPI_Win *window = &windows[window_count++];
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    MPI_Aint size = job.node_rank == 0 ? (MPI_Aint)(bytes + 2 * page) : 0;
    char *base;
    int unit;
    MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, node_comm, &base, window);
    MPI_Win_shared_query(*window, 0, &size, &unit, &base);
    if (job.node_rank == 0)
        memset(base, 0, (size_t)size);
    MPI_Barrier(node_comm);
    return base + (page - (uintptr_t)base % page) % page;
}

void spin_until(const _Atomic uint64_t *word, uint64_t value)
{
    for (long spins = 0; atomic_load_explicit(word, memory_order_acquire) < value; spins++)
        if (spins >= spins_before_yield)
            sched_yield();
}

static void progress_until(const _Atomic uint64_t *word, uint64_t value)
{
    int found;
    while (atomic_load(word) < value)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void meet(void (*wait)(const _Atomic uint64_t *, uint64_t))
{
    uint64_t number = ++barriers_passed;
    atomic_fetch_add(&barrier->arrivals, 1);
    if (job.node_rank == 0) {
        wait(&barrier->arrivals, number * (uint64_t)job.node_ranks);
        if (node_leaders != MPI_COMM_NULL)
            MPI_Barrier(node_leaders);
        atomic_store(&barrier->released, number);
    }
    wait(&barrier->released, number);
}

void bare_barrier(void)
{
    meet(spin_until);
}

void starting_line(void)
{
    meet(progress_until);
    meet(spin_until);
}
