// All that the kernels need from the GPU.
//
// The simulated driver compiles the same kernels for the host with ONC_SIMULATED_KERNELS. Before
// it includes kernels.cu it supplies threadIdx, blockIdx, blockDim and gridDim (with x and y), and
//     void *simulated_memory(uint64_t address, uint64_t bytes);
//     void simulated_gpu_fence(), simulated_system_fence(), simulated_signal(), simulated_pause();
// It runs the threads of a block in descending order, so that thread 0 finishes last. A kernel that
// is written in block_steps is called once for each block instead.
#pragma once

#include <cuda_fp16.h>
#include <stdint.h>
#include <string.h>

#ifdef ONC_SIMULATED_KERNELS

#define DEVICE inline
#define KERNEL(name, parameter_type) extern "C" void name(const parameter_type arguments)
#define UNROLL
#define ROLLED
#define SHARED static thread_local

template <class T>
inline T *memory(uint64_t address)
{
    return static_cast<T *>(simulated_memory(address, sizeof(T)));
}

inline void wait_for_block()
{
}

inline void fence_system()
{
    simulated_system_fence();
}

inline void fence_gpu()
{
    simulated_gpu_fence();
}

template <class Step>
inline void block_step(Step step)
{
    for (unsigned thread = blockDim.x; thread-- > 0;) {
        threadIdx.x = thread;
        step(thread);
    }
}

inline uint64_t poll(uint64_t word)
{
    return __atomic_load_n(memory<uint64_t>(word), __ATOMIC_ACQUIRE);
}

inline void post(uint64_t word, uint64_t value)
{
    simulated_signal();
    __atomic_store_n(memory<uint64_t>(word), value, __ATOMIC_RELEASE);
    simulated_system_fence(); // the word itself needs none
}

inline void report(uint64_t word, uint64_t value)
{
    __atomic_store_n(memory<uint64_t>(word), value, __ATOMIC_RELEASE);
}

inline void relax()
{
    simulated_pause();
}

inline bool count_up_to(uint64_t counter, uint32_t last)
{
    fence_gpu();
    uint32_t *count = memory<uint32_t>(counter);
    *count = *count == last ? 0 : *count + 1;
    return *count == 0;
}

inline uint32_t compare_and_swap(uint64_t word, uint32_t found, uint32_t value)
{
    __atomic_compare_exchange_n(memory<uint32_t>(word), &found, value, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    return found;
}

// Each thread decides for itself here, and all must come to the same result.
template <class Decide>
inline bool decide_for_block(Decide decide)
{
    return decide();
}

inline void add_atomically(uint64_t word, uint64_t value)
{
    __atomic_fetch_add(memory<uint64_t>(word), value, __ATOMIC_SEQ_CST);
}

inline void store_for_host(uint64_t flag, uint64_t value)
{
    simulated_signal();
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
#define SHARED __shared__

template <class T>
DEVICE T *memory(uint64_t address)
{
    return reinterpret_cast<T *>(address);
}

DEVICE void wait_for_block()
{
    __syncthreads();
}

// Only this fence orders writes as the host and other GPUs see them (CUDA C++ Programming Guide,
// "Memory Fence Functions"). It covers those of the whole block, once that has been waited for, and
// of other blocks that were seen to pass a fence_gpu, because causality order is transitive (PTX
// ISA, "Memory Consistency Model").
DEVICE void fence_system()
{
    __threadfence_system();
}

DEVICE void fence_gpu()
{
    __threadfence();
}

// Every thread of the block runs the step, and waits for the others.
template <class Step>
DEVICE void block_step(Step step)
{
    step(threadIdx.x);
    __syncthreads();
}

// Volatile accesses are relaxed ones of system scope (PTX ISA, "Memory Consistency Model"), so with
// a fence after this one, or before `post`, they order other memory between GPUs.
DEVICE uint64_t poll(uint64_t word)
{
    return *memory<volatile uint64_t>(word);
}

DEVICE void post(uint64_t word, uint64_t value)
{
    *memory<volatile uint64_t>(word) = value;
}

// Of a word that speaks for no other memory, and so needs no fence.
DEVICE void report(uint64_t word, uint64_t value)
{
    post(word, value);
}

DEVICE void relax()
{
}

// True for the caller that finds `last`; the counter is then 0 again.
DEVICE bool count_up_to(uint64_t counter, uint32_t last)
{
    __threadfence();
    return atomicInc(memory<unsigned>(counter), last) == last;
}

DEVICE uint32_t compare_and_swap(uint64_t word, uint32_t expected, uint32_t value)
{
    return atomicCAS(memory<unsigned>(word), expected, value);
}

// One thread decides, and all get its result.
template <class Decide>
DEVICE bool decide_for_block(Decide decide)
{
    return __syncthreads_or(threadIdx.x == 0 && decide()) != 0;
}

DEVICE void add_atomically(uint64_t word, uint64_t value)
{
    atomicAdd(memory<unsigned long long>(word), value);
}

// For results that only this GPU will read, the cheaper fence is enough.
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
