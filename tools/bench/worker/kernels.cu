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

static __device__ uint64_t now_ns()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Stands for an application's long kernel. It touches no memory.
KERNEL spin(uint64_t nanoseconds)
{
    for (uint64_t start = now_ns(); now_ns() - start < nanoseconds;)
        continue;
}

static __device__ void signal_from_last_block(const floor_signal_t &signal)
{
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    if (gridDim.x > 1) {
        __threadfence();
        if (atomicInc(signal.finished_blocks, gridDim.x - 1) != gridDim.x - 1)
            return;
    }
    __threadfence_system();
    *static_cast<volatile uint64_t *>(signal.done) = signal.sequence;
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
}

#define FLOOR_KERNEL(name, inputs)                                                                 \
    KERNEL name(const __grid_constant__ floor_arguments_t call, floor_signal_t signal)             \
    {                                                                                              \
        sum_and_spread(call, inputs);                                                              \
        signal_from_last_block(signal);                                                            \
    }

FLOOR_KERNEL(floor_1, 1)
FLOOR_KERNEL(floor_2, 2)
FLOOR_KERNEL(floor_4, 4)
FLOOR_KERNEL(floor_8, 8)
FLOOR_KERNEL(floor_16, 16)
FLOOR_KERNEL(floor_any, call.input_count)

// Calls `copy` for each item of the one message that this block works on.
template <typename Element, typename Copy>
static __device__ __forceinline__ void copy_message(const floor_exchange_t &call, Copy copy)
{
    unsigned number = blockIdx.x / call.blocks_per_message;
    unsigned sender = call.first_sender + number / call.message_count;
    const message_t message = call.messages[number % call.message_count];
    unsigned receiver = (sender + message.shift) % call.ranks;
    const Element *from = static_cast<const Element *>(call.inputs[sender]) + message.from;
    Element *to = static_cast<Element *>(call.outputs[receiver]) + message.to;
    for (unsigned index = blockIdx.x % call.blocks_per_message * BLOCK_THREADS + threadIdx.x;
         index < call.items; index += call.blocks_per_message * BLOCK_THREADS)
        copy(to, from, message, index);
}

KERNEL floor_messages(const __grid_constant__ floor_exchange_t call, floor_signal_t signal)
{
    copy_message<float>(call, [](float *to, const float *from, const message_t &, unsigned index) {
        reinterpret_cast<float4 *>(to)[index] = reinterpret_cast<const float4 *>(from)[index];
    });
    signal_from_last_block(signal);
}

KERNEL floor_faces(const __grid_constant__ floor_exchange_t call, floor_signal_t signal)
{
    unsigned edge = call.edge;
    copy_message<uint64_t>(
        call, [edge](uint64_t *to, const uint64_t *from, const message_t &face, unsigned index) {
            unsigned offset = face_offset(&face, edge, index);
            to[offset] = from[offset];
        });
    signal_from_last_block(signal);
}
