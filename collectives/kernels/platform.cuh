// All that the kernels need from the GPU.
//
// The simulated driver compiles the same kernels for the host with ONC_SIMULATED_KERNELS. Before
// it includes kernels.cu it supplies threadIdx, blockIdx, blockDim and gridDim (with x and y), and
//     void *simulated_memory(uint64_t address, uint64_t bytes);
// It runs the threads of a block in descending order, so that thread 0 finishes last.
#pragma once

#include <cuda_fp16.h>
#include <stdint.h>
#include <string.h>

#ifdef ONC_SIMULATED_KERNELS

#define DEVICE inline
#define KERNEL(name, parameter_type) extern "C" void name(const parameter_type arguments)
#define UNROLL
#define ROLLED

template <class T>
inline T *memory(uint64_t address)
{
    return static_cast<T *>(simulated_memory(address, sizeof(T)));
}

inline void wait_for_block()
{
}

inline void publish_to_host()
{
}

inline bool count_up_to(uint64_t counter, uint32_t last)
{
    uint32_t *count = memory<uint32_t>(counter);
    *count = *count == last ? 0 : *count + 1;
    return *count == 0;
}

inline void store_for_host(uint64_t flag, uint64_t value)
{
    __atomic_store_n(memory<uint64_t>(flag), value, __ATOMIC_RELEASE);
}

inline uint32_t shift_right(uint32_t low, uint32_t high, uint32_t bits)
{
    return static_cast<uint32_t>((static_cast<uint64_t>(high) << 32 | low) >> bits);
}

#else

#define DEVICE __device__ __forceinline__
#define KERNEL(name, parameter_type)                                                               \
    extern "C" __global__ void __launch_bounds__(KERNEL_THREADS, RESIDENT_BLOCKS)                  \
        name(const __grid_constant__ parameter_type arguments)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

template <class T>
DEVICE T *memory(uint64_t address)
{
    return reinterpret_cast<T *>(address);
}

DEVICE void wait_for_block()
{
    __syncthreads();
}

// Covers the writes of the whole block, once it has been waited for.
DEVICE void publish_to_host()
{
    __threadfence_system();
}

// True for the caller that finds `last`; the counter is then 0 again.
DEVICE bool count_up_to(uint64_t counter, uint32_t last)
{
    __threadfence();
    return atomicInc(memory<unsigned>(counter), last) == last;
}

// The host and other GPUs reach device memory through this GPU's cache, so for results there the
// cheaper fence is enough.
DEVICE void store_for_host(uint64_t flag, uint64_t value)
{
    __threadfence();
    *memory<volatile uint64_t>(flag) = value;
}

DEVICE uint32_t shift_right(uint32_t low, uint32_t high, uint32_t bits)
{
    return __funnelshift_r(low, high, bits);
}

#endif
