// Supplies what collectives/kernels/platform.cuh asks for, and lists the kernels.
#include "tests/sim/cuda/kernels.h"

// One kernel runs at a time.
static sim_extent_t threadIdx, blockIdx, blockDim, gridDim;

// Expands inside memory<T>, so the GPU's alignment rule for T can be checked as well.
#define simulated_memory(address, bytes) sim_kernel_access(address, bytes, alignof(T))

#define ONC_SIMULATED_KERNELS
#include "collectives/kernels/kernels.cu" // NOLINT(bugprone-suspicious-include)

template <class Argument, void Kernel(Argument)>
static void run_grid(sim_extent_t grid, unsigned threads, const void *bytes)
{
    Argument argument;
    memcpy(&argument, bytes, sizeof argument);
    gridDim = grid;
    blockDim = {threads, 1};
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
            for (threadIdx.x = threads; threadIdx.x-- > 0;) {
                Kernel(argument);
            }
        }
    }
}

#define LIST(name, type) {#name, sizeof(type), run_grid<type, name>},
#define LIST_REDUCTION(op, element) LIST(onc_reduce_##op##_##element, batch_t)

// clang-format off
const sim_kernel_t sim_kernels[] = {
    LIST(onc_copy, batch_t)
    LIST(onc_pack, packing_t)
    ONC_REDUCTIONS(LIST_REDUCTION)
    {},
};
// clang-format on

const unsigned sim_kernel_max_threads = KERNEL_THREADS;
