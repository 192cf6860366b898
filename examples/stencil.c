/* Heat flow in a periodic 3D grid on the GPU: an ordinary CUDA-aware MPI program that knows nothing
 * of ompi-nccl. Each step exchanges the six faces of a rank's cube, as subarray types. */
#include "stencil_kernels.h"

#include <cuda_runtime_api.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define FACES (2 * AXES)
#define STEPS 12
#define UNTIMED_STEPS 2
#define RATE 0.125
#define TOLERANCE 1e-12

/* Face 2 * axis is the low end of that axis, and the next face is the high end. */
typedef struct {
    MPI_Comm comm;
    place_t place;
    int neighbours[FACES];
    MPI_Datatype outer[FACES], ghost[FACES];
} grid_t;

static MPI_Datatype layer_type(int axis, int layer)
{
    int sizes[] = {SIDE, SIDE, SIDE}, subsizes[] = {EDGE, EDGE, EDGE}, starts[] = {1, 1, 1};
    subsizes[axis] = 1;
    starts[axis] = layer;
    MPI_Datatype type;
    MPI_Type_create_subarray(AXES, sizes, subsizes, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static grid_t make_grid(int rank, int ranks)
{
    grid_t grid;
    int dims[AXES] = {0}, periodic[] = {1, 1, 1}, coordinates[AXES];
    MPI_Dims_create(ranks, AXES, dims);
    MPI_Cart_create(MPI_COMM_WORLD, AXES, dims, periodic, 0, &grid.comm);
    MPI_Cart_coords(grid.comm, rank, AXES, coordinates);
    for (int axis = 0; axis < AXES; axis++) {
        int low = 2 * axis, high = low + 1;
        grid.place.first[axis] = coordinates[axis] * EDGE;
        grid.place.total[axis] = dims[axis] * EDGE;
        MPI_Cart_shift(grid.comm, axis, 1, &grid.neighbours[low], &grid.neighbours[high]);
        grid.ghost[low] = layer_type(axis, 0);
        grid.outer[low] = layer_type(axis, 1);
        grid.outer[high] = layer_type(axis, EDGE);
        grid.ghost[high] = layer_type(axis, EDGE + 1);
    }
    return grid;
}

static void free_grid(grid_t *grid)
{
    for (int face = 0; face < FACES; face++) {
        MPI_Type_free(&grid->outer[face]);
        MPI_Type_free(&grid->ghost[face]);
    }
    MPI_Comm_free(&grid->comm);
}

/* One rank may be the neighbour at both ends, so the tag says which face the sender sent. */
static void exchange_halo(const grid_t *grid, double *cube)
{
    MPI_Request requests[2 * FACES];
    for (int face = 0; face < FACES; face++) {
        int opposite = face ^ 1;
        MPI_Irecv(cube, 1, grid->ghost[face], grid->neighbours[face], opposite, grid->comm,
                  &requests[face]);
    }
    for (int face = 0; face < FACES; face++)
        MPI_Isend(cube, 1, grid->outer[face], grid->neighbours[face], face, grid->comm,
                  &requests[FACES + face]);
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
}

static double *device_cube(void)
{
    void *memory;
    check_cuda(cudaMalloc(&memory, sizeof(double[CELLS])));
    check_cuda(cudaMemset(memory, 0, sizeof(double[CELLS])));
    return memory;
}

/* The wave keeps its shape, and each step multiplies it by this. */
static double decay_per_step(place_t place)
{
    double decay = 1;
    for (int axis = 0; axis < AXES; axis++)
        decay -= 2 * RATE * (1 - cos(2 * M_PI / place.total[axis]));
    return decay;
}

/* Sums, over the whole grid, the squares of `cube` less `scale` times `wave`. */
static double squared_distance(const double *cube, double scale, const double *wave)
{
    static double left[SIDE][SIDE][SIDE], right[SIDE][SIDE][SIDE];
    check_cuda(cudaMemcpy(left, cube, sizeof left, cudaMemcpyDeviceToHost));
    check_cuda(cudaMemcpy(right, wave, sizeof right, cudaMemcpyDeviceToHost));
    double sum = 0;
    for (int i = 1; i <= EDGE; i++)
        for (int j = 1; j <= EDGE; j++)
            for (int k = 1; k <= EDGE; k++)
                sum += pow(left[i][j][k] - scale * right[i][j][k], 2);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static void step(const grid_t *grid, double **cube, double **next)
{
    exchange_halo(grid, *cube);
    diffuse(RATE, *cube, *next);
    double *spare = *cube;
    *cube = *next;
    *next = spare;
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
    choose_gpu();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    grid_t grid = make_grid(rank, ranks);
    double *cube = device_cube(), *next = device_cube();
    make_wave(grid.place, cube);

    /* The first use of each cube pays for set-up, and is not timed. */
    for (int i = 0; i < UNTIMED_STEPS; i++)
        step(&grid, &cube, &next);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = UNTIMED_STEPS; i < STEPS; i++)
        step(&grid, &cube, &next);
    double seconds = MPI_Wtime() - start;

    make_wave(grid.place, next);
    double found = sqrt(squared_distance(cube, 0, next));
    double error = sqrt(squared_distance(cube, pow(decay_per_step(grid.place), STEPS), next));
    if (rank == 0)
        printf("ranks=%d seconds=%.6f result=%.12g error=%.3g steps=%d\n", ranks, seconds, found,
               error, STEPS);
    free_grid(&grid);
    MPI_Finalize();
    return error < TOLERANCE * found ? EXIT_SUCCESS : EXIT_FAILURE;
}
