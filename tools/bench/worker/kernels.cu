#include "tools/bench/worker/kernels.h"
#include "tools/bench/worker/pattern.h"

#define KERNEL extern "C" __global__ __launch_bounds__(BLOCK_THREADS) void
#define FOR_EACH(index, count)                                                                     \
    for (size_t index = size_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x; index < (count);         \
         index += size_t(gridDim.x) * BLOCK_THREADS)

KERNEL fill(pattern_t pattern, void *buffer)
{
    FOR_EACH(index, pattern.count)
    {
        pattern_store(&pattern, buffer, index);
    }
}

KERNEL check(pattern_t pattern, const void *buffer, unsigned *wrong)
{
    FOR_EACH(index, pattern.count)
    {
        if (!pattern_holds(&pattern, buffer, index))
            *wrong = 1;
    }
}

// The pack and unpack kernel that a user would write for 8-byte blocks.
KERNEL restride(uint64_t *__restrict__ to, unsigned to_stride, const uint64_t *__restrict__ from,
                unsigned from_stride, size_t count)
{
    FOR_EACH(index, count)
    {
        to[index * to_stride] = from[index * from_stride];
    }
}

static __device__ void signal_from_last_block(const floor_arguments_t &call)
{
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    if (gridDim.x > 1) {
        __threadfence();
        if (atomicInc(call.finished_blocks, gridDim.x - 1) != gridDim.x - 1)
            return;
    }
    __threadfence_system();
    *static_cast<volatile uint64_t *>(call.done) = call.sequence;
}

// A constant `inputs` puts all the loads in flight at once.
static __device__ __forceinline__ void sum_and_spread(const floor_arguments_t &call, int inputs)
{
    FOR_EACH(index, call.vectors)
    {
        float4 sum = static_cast<const float4 *>(call.inputs[0])[index];
#pragma unroll
        for (int input = 1; input < inputs; input++) {
            float4 term = static_cast<const float4 *>(call.inputs[input])[index];
            sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
        }
        for (int output = 0; output < call.output_count; output++)
            static_cast<float4 *>(call.outputs[output])[index] = sum;
    }
    signal_from_last_block(call);
}

#define FLOOR_KERNEL(name, inputs)                                                                 \
    KERNEL name(const __grid_constant__ floor_arguments_t call)                                    \
    {                                                                                              \
        sum_and_spread(call, inputs);                                                              \
    }

FLOOR_KERNEL(floor_1, 1)
FLOOR_KERNEL(floor_2, 2)
FLOOR_KERNEL(floor_4, 4)
FLOOR_KERNEL(floor_8, 8)
FLOOR_KERNEL(floor_16, 16)
FLOOR_KERNEL(floor_any, call.input_count)
