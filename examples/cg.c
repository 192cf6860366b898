/* Conjugate gradients on the GPU: an ordinary CUDA-aware MPI program that knows nothing of
 * ompi-nccl. Each iteration makes one Allgather and two Allreduce calls on device memory. */
#include "cg_kernels.h"

#include <cuda_runtime_api.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define ROWS_PER_RANK (1 << 19)
#define TOLERANCE 1e-10
#define MAX_ITERATIONS 2000

typedef struct {
    rows_t rows;
    double *whole_p; /* the search direction, of which p is this rank's part */
    double *p, *q, *r, *x;
    double *rr, *next_rr, *pq; /* dot products stay on the GPU too */
} solver_t;

static double *device_zeros(int count)
{
    void *memory;
    check_cuda(cudaMalloc(&memory, (size_t)count * sizeof(double)));
    check_cuda(cudaMemset(memory, 0, (size_t)count * sizeof(double)));
    return memory;
}

static void sum_over_ranks(double *scalar)
{
    MPI_Allreduce(MPI_IN_PLACE, scalar, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static double on_host(const double *scalar)
{
    double value;
    check_cuda(cudaMemcpy(&value, scalar, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static double norm(const solver_t *s, const double *vector)
{
    dot_product(s->rows, vector, vector, s->rr);
    sum_over_ranks(s->rr);
    return sqrt(on_host(s->rr));
}

/* Starts from x = 0, with a right-hand side that is made from a known solution. */
static solver_t make_solver(rows_t rows)
{
    solver_t s = {.rows = rows, .whole_p = device_zeros(rows.total)};
    s.p = s.whole_p + rows.first;
    s.q = device_zeros(rows.count);
    s.r = device_zeros(rows.count);
    s.x = device_zeros(rows.count);
    s.rr = device_zeros(3);
    s.next_rr = s.rr + 1;
    s.pq = s.rr + 2;
    make_solution(rows, s.whole_p);
    multiply(rows, s.whole_p, s.r, s.pq);
    check_cuda(cudaMemcpy(s.p, s.r, (size_t)rows.count * sizeof(double), cudaMemcpyDeviceToDevice));
    return s;
}

/* Returns the number of iterations. */
static int solve(solver_t s)
{
    double goal = TOLERANCE * norm(&s, s.r);
    int iterations = 0;
    while (sqrt(on_host(s.rr)) > goal && iterations < MAX_ITERATIONS) {
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, s.whole_p, s.rows.count, MPI_DOUBLE,
                      MPI_COMM_WORLD);
        multiply(s.rows, s.whole_p, s.q, s.pq);
        sum_over_ranks(s.pq);
        advance(s.rows, s.rr, s.pq, s.p, s.q, s.x, s.r, s.next_rr);
        sum_over_ranks(s.next_rr);
        turn(s.rows, s.rr, s.next_rr, s.r, s.p);

        double *spare = s.rr;
        s.rr = s.next_rr;
        s.next_rr = spare;
        iterations++;
    }
    return iterations;
}

/* Before MPI_Init, which stock Open MPI needs for its fastest path within a node. */
static void choose_gpu(void)
{
    const char *local_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    int gpus;
    check_cuda(cudaGetDeviceCount(&gpus));
    check_cuda(cudaSetDevice(local_rank ? (int)strtol(local_rank, NULL, 10) % gpus : 0));
}

int main(int argc, char **argv)
{
    int rank, ranks;
    choose_gpu();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    solver_t s = make_solver((rows_t){rank * ROWS_PER_RANK, ROWS_PER_RANK, ranks * ROWS_PER_RANK});

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    int iterations = solve(s);
    double seconds = MPI_Wtime() - start;

    double found = norm(&s, s.x);
    make_solution(s.rows, s.whole_p);
    double known = norm(&s, s.p);
    if (rank == 0)
        printf("ranks=%d seconds=%.3f result=%.12g known=%.12g iterations=%d\n", ranks, seconds,
               found, known, iterations);
    MPI_Finalize();
    return fabs(found - known) < 1e-6 * known ? EXIT_SUCCESS : EXIT_FAILURE;
}
