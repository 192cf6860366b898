#include "cg_kernels.h"

#include <cstdio>
#include <cstdlib>

namespace
{

constexpr int BLOCKS = 512, THREADS = 256, WARP = 32;

cudaStream_t chosen_stream;

#define FOR_EACH(i, count)                                                                         \
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < (count); i += BLOCKS * THREADS)

__device__ void add_to(double *total, double mine)
{
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        mine += __shfl_down_sync(~0u, mine, distance);
    if (threadIdx.x % WARP == 0)
        atomicAdd(total, mine);
}

__global__ void solution_kernel(int total, double *solution)
{
    FOR_EACH(i, total)
    {
        solution[i] = sin(double(i) * i);
    }
}

// A is the Laplacian of a ring with far links, plus a small diagonal: symmetric, positive
// definite, and with rows that need values from every other rank.
__global__ void multiply_kernel(rows_t rows, const double *whole, double *product, double *dot)
{
    const int links[] = {1, 67, 4099, rows.total / 3};
    double mine = 0;
    FOR_EACH(i, rows.count)
    {
        int row = rows.first + i;
        double sum = 0.01 * whole[row];
        for (int link : links)
            sum += 2 * whole[row] - whole[(row + link) % rows.total] -
                   whole[(row + rows.total - link) % rows.total];
        product[i] = sum;
        mine += whole[row] * sum;
    }
    add_to(dot, mine);
}

__global__ void dot_kernel(int count, const double *left, const double *right, double *dot)
{
    double mine = 0;
    FOR_EACH(i, count)
    {
        mine += left[i] * right[i];
    }
    add_to(dot, mine);
}

__global__ void advance_kernel(int count, const double *rr, const double *pq, const double *p,
                               const double *q, double *x, double *r, double *next_rr)
{
    double alpha = *rr / *pq, mine = 0;
    FOR_EACH(i, count)
    {
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
        mine += r[i] * r[i];
    }
    add_to(next_rr, mine);
}

__global__ void turn_kernel(int count, const double *rr, const double *next_rr, const double *r,
                            double *p)
{
    double beta = *next_rr / *rr;
    FOR_EACH(i, count)
    {
        p[i] = r[i] + beta * p[i];
    }
}

template <typename Kernel, typename... Arguments>
void run(Kernel kernel, Arguments... arguments)
{
    kernel<<<BLOCKS, THREADS, 0, chosen_stream>>>(arguments...);
    check_cuda(cudaGetLastError());
    if (!chosen_stream)
        check_cuda(cudaDeviceSynchronize());
}

double *zeroed(double *scalar)
{
    check_cuda(cudaMemsetAsync(scalar, 0, sizeof *scalar, chosen_stream));
    return scalar;
}

} // namespace

void check_cuda(int status)
{
    if (status != cudaSuccess) {
        fprintf(stderr, "cg: %s\n", cudaGetErrorString(cudaError_t(status)));
        exit(EXIT_FAILURE);
    }
}

void queue_on(cudaStream_t stream)
{
    chosen_stream = stream;
}

void make_solution(rows_t rows, double *solution)
{
    run(solution_kernel, rows.total, solution);
}

void multiply(rows_t rows, const double *whole, double *product, double *dot)
{
    run(multiply_kernel, rows, whole, product, zeroed(dot));
}

void dot_product(rows_t rows, const double *left, const double *right, double *dot)
{
    run(dot_kernel, rows.count, left, right, zeroed(dot));
}

void advance(rows_t rows, const double *rr, const double *pq, const double *p, const double *q,
             double *x, double *r, double *next_rr)
{
    run(advance_kernel, rows.count, rr, pq, p, q, x, r, zeroed(next_rr));
}

void turn(rows_t rows, const double *rr, const double *next_rr, const double *r, double *p)
{
    run(turn_kernel, rows.count, rr, next_rr, r, p);
}
