// Supplies what runtime/kernels/platform.cuh asks for, and lists the kernels.
#include "tests/sim/cuda/kernels.h"

// One kernel runs at a time.
static sim_extent_t threadIdx, blockIdx, blockDim, gridDim;

// Expands inside memory<T>, so the GPU's alignment rule for T can be checked as well.
#define simulated_memory(address, bytes) sim_kernel_access(address, bytes, alignof(T))

#define simulated_gpu_fence sim_kernel_fence_gpu
#define simulated_system_fence sim_kernel_fence_system
#define simulated_signal sim_kernel_signal

static void simulated_pause()
{
    const sim_extent_t kept[] = {blockIdx, blockDim, gridDim};
    sim_kernel_pause();
    blockIdx = kept[0], blockDim = kept[1], gridDim = kept[2];
}

#define ONC_SIMULATED_KERNELS
#include "runtime/kernels/exchange.cu" // NOLINT(bugprone-suspicious-include)
#include "runtime/kernels/kernels.cu"  // NOLINT(bugprone-suspicious-include)

template <class Argument, void Kernel(Argument), bool InSteps = false>
static void run_grid(sim_extent_t grid, unsigned threads, const void *bytes)
{
    Argument argument;
    memcpy(&argument, bytes, sizeof argument);
    gridDim = grid;
    blockDim = {threads, 1};
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
            if (InSteps) {
                Kernel(argument);
            }
            for (threadIdx.x = threads; !InSteps && threadIdx.x-- > 0;) {
                Kernel(argument);
            }
            sim_kernel_end_block();
        }
    }
}

#define LIST(name, type) {#name, sizeof(type), run_grid<type, name>},
#define LIST_IN_STEPS(name, type) {#name, sizeof(type), run_grid<type, name, true>},
#define LIST_REDUCTION(op, element) LIST(onc_reduce_##op##_##element, batch_t)

// clang-format off
const sim_kernel_t sim_kernels[] = {
    LIST(onc_copy, batch_t)
    LIST_IN_STEPS(onc_transfer, rows_t)
    ONC_REDUCTIONS(LIST_REDUCTION)
    LIST_IN_STEPS(onc_exchange_chunks, exchange_arguments_t)
    LIST_IN_STEPS(onc_exchange_packets, exchange_arguments_t)
    LIST(onc_exchange_convert, conversion_t)
    {"hold", sizeof(uint64_t), nullptr},
    {},
};
// clang-format on

const unsigned sim_kernel_max_threads = KERNEL_THREADS;
