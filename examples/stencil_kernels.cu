#include "stencil_kernels.h"

#include <cstdio>
#include <cstdlib>

namespace
{

// One thread for each of the rank's own cells. The last axis is contiguous.
__device__ int own_cell()
{
    return ((blockIdx.y + 1) * SIDE + blockIdx.x + 1) * SIDE + threadIdx.x + 1;
}

__global__ void wave_kernel(place_t place, double *cube)
{
    const unsigned position[AXES] = {blockIdx.y, blockIdx.x, threadIdx.x};
    double periods = 0;
    for (int axis = 0; axis < AXES; axis++)
        periods += double(place.first[axis] + position[axis]) / place.total[axis];
    cube[own_cell()] = sin(2 * M_PI * periods);
}

__global__ void diffuse_kernel(double rate, const double *cube, double *next)
{
    const int pitches[AXES] = {SIDE * SIDE, SIDE, 1};
    int cell = own_cell();
    double differences = 0;
    for (int pitch : pitches)
        differences += cube[cell - pitch] + cube[cell + pitch] - 2 * cube[cell];
    next[cell] = cube[cell] + rate * differences;
}

template <typename Kernel, typename... Arguments>
void run(Kernel kernel, Arguments... arguments)
{
    kernel<<<dim3(EDGE, EDGE), EDGE>>>(arguments...);
    check_cuda(cudaGetLastError());
    check_cuda(cudaDeviceSynchronize());
}

} // namespace

void check_cuda(int status)
{
    if (status != cudaSuccess) {
        fprintf(stderr, "stencil: %s\n", cudaGetErrorString(cudaError_t(status)));
        exit(EXIT_FAILURE);
    }
}

void make_wave(place_t place, double *cube)
{
    run(wave_kernel, place, cube);
}

void diffuse(double rate, const double *cube, double *next)
{
    run(diffuse_kernel, rate, cube, next);
}
