/* Conjugate gradients on the GPU: an ordinary CUDA-aware MPI program that knows nothing of
 * ompi-nccl. Each iteration makes one Allgather and two Allreduce calls on device memory.
 *
 * With --graph, and an MPI that has MPIX_Stream, iterations never return to the host. */
#include "cg_kernels.h"

#include <cuda_runtime_api.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROWS_PER_RANK (1 << 19)
#define TOLERANCE 1e-10
#define MAX_ITERATIONS 2000
#define ITERATIONS_IN_A_GRAPH 10 /* even, since each swaps two scalars */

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

/* The blocking calls and those in stream order take the same arguments. */
static void iterate(solver_t *s, __typeof__(MPI_Allgather) *allgather,
                    __typeof__(MPI_Allreduce) *allreduce, MPI_Comm comm)
{
    allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, s->whole_p, s->rows.count, MPI_DOUBLE, comm);
    multiply(s->rows, s->whole_p, s->q, s->pq);
    allreduce(MPI_IN_PLACE, s->pq, 1, MPI_DOUBLE, MPI_SUM, comm);
    advance(s->rows, s->rr, s->pq, s->p, s->q, s->x, s->r, s->next_rr);
    allreduce(MPI_IN_PLACE, s->next_rr, 1, MPI_DOUBLE, MPI_SUM, comm);
    turn(s->rows, s->rr, s->next_rr, s->r, s->p);

    double *spare = s->rr;
    s->rr = s->next_rr;
    s->next_rr = spare;
}

static double start_clock(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

/* Returns the number of iterations. */
static int solve(solver_t s, double *seconds)
{
    double start = start_clock();
    double goal = TOLERANCE * norm(&s, s.r);
    int iterations = 0;
    for (; sqrt(on_host(s.rr)) > goal && iterations < MAX_ITERATIONS; iterations++)
        iterate(&s, MPI_Allgather, MPI_Allreduce, MPI_COMM_WORLD);
    *seconds = MPI_Wtime() - start;
    return iterations;
}

#ifdef MPIX_STREAM_NULL

static MPI_Comm communicator_on(cudaStream_t stream)
{
    MPI_Info info;
    MPIX_Stream ordered;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &stream, sizeof(cudaStream_t));
    MPIX_Stream_create(info, &ordered);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, ordered, &comm);
    MPIX_Stream_free(&ordered);
    MPI_Info_free(&info);
    return comm;
}

static cudaGraphExec_t capture_iterations(solver_t s, cudaStream_t stream, MPI_Comm comm)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    queue_on(stream);
    check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < ITERATIONS_IN_A_GRAPH; i++)
        iterate(&s, MPIX_Allgather_enqueue, MPIX_Allreduce_enqueue, comm);
    check_cuda(cudaStreamEndCapture(stream, &graph));
    queue_on(NULL);
    check_cuda(cudaGraphInstantiate(&executable, graph, 0));
    check_cuda(cudaGraphDestroy(graph));
    return executable;
}

/* The host looks at the residual only between graphs. That copy waits for the stream. */
static int solve_in_graphs(solver_t s, double *seconds)
{
    cudaStream_t stream;
    check_cuda(cudaStreamCreate(&stream));
    MPI_Comm comm = communicator_on(stream);
    cudaGraphExec_t graph = capture_iterations(s, stream, comm);
    double start = start_clock();
    double goal = TOLERANCE * norm(&s, s.r);
    int iterations = 0;
    for (; sqrt(on_host(s.rr)) > goal && iterations < MAX_ITERATIONS;
         iterations += ITERATIONS_IN_A_GRAPH)
        check_cuda(cudaGraphLaunch(graph, stream));
    *seconds = MPI_Wtime() - start;
    check_cuda(cudaGraphExecDestroy(graph));
    MPI_Comm_free(&comm);
    check_cuda(cudaStreamDestroy(stream));
    return iterations;
}

#endif

typedef int (*solve_fn)(solver_t s, double *seconds);

static solve_fn choose_mode(int argc, char **argv)
{
    if (argc == 1)
        return solve;
#ifdef MPIX_STREAM_NULL
    if (argc == 2 && strcmp(argv[1], "--graph") == 0)
        return solve_in_graphs;
#endif
    fprintf(stderr,
            "usage: %s [--graph]; for that, build with pkg-config's flags for ompi-nccl-stream\n",
            argv[0]);
    exit(EXIT_FAILURE);
}

/* Before MPI_Init, which stock Open MPI needs for its fastest path within a node. */
static void choose_gpu(void)
{
    const char *local_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    local_rank = local_rank ? local_rank : getenv("SLURM_LOCALID");
    int gpus;
    check_cuda(cudaGetDeviceCount(&gpus));
    check_cuda(cudaSetDevice(local_rank ? (int)strtol(local_rank, NULL, 10) % gpus : 0));
}

int main(int argc, char **argv)
{
    int rank, ranks;
    solve_fn solve_by_mode = choose_mode(argc, argv);
    choose_gpu();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    solver_t s = make_solver((rows_t){rank * ROWS_PER_RANK, ROWS_PER_RANK, ranks * ROWS_PER_RANK});

    double seconds;
    int iterations = solve_by_mode(s, &seconds);

    double found = norm(&s, s.x);
    make_solution(s.rows, s.whole_p);
    double known = norm(&s, s.p);
    if (rank == 0)
        printf("ranks=%d seconds=%.3f result=%.12g known=%.12g iterations=%d\n", ranks, seconds,
               found, known, iterations);
    MPI_Finalize();
    return fabs(found - known) < 1e-6 * known ? EXIT_SUCCESS : EXIT_FAILURE;
}
