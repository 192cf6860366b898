/* The product's kernels, compiled for the host. Plain C, shared with C++. */
#ifndef ONC_SIM_CUDA_KERNELS_H
#define ONC_SIM_CUDA_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    unsigned x, y;
} sim_extent_t;

typedef struct {
    const char *name;
    size_t argument_bytes;
    void (*run_grid)(sim_extent_t grid, unsigned threads, const void *argument); /* NULL for hold */
} sim_kernel_t;

extern const sim_kernel_t sim_kernels[]; /* ends with a NULL name */
extern const unsigned sim_kernel_max_threads;

/* Translates an access of the running kernel. An illegal one ends the kernel. */
void *sim_kernel_access(uint64_t address, uint64_t bytes, uint64_t alignment);

/* The running kernel tells of these. */
void sim_kernel_fence_gpu(void);
void sim_kernel_fence_system(void);
void sim_kernel_signal(void);
void sim_kernel_end_block(void);
void sim_kernel_pause(void);

#ifdef __cplusplus
}
#endif

#endif
