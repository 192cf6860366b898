/* What the worker's C code and its kernels must agree on. */
#ifndef BENCH_KERNELS_H
#define BENCH_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#define BLOCK_THREADS 256
#define FLOOR_MAX_RANKS 16

typedef struct {
    const void *inputs[FLOOR_MAX_RANKS];
    void *outputs[FLOOR_MAX_RANKS];
    int input_count, output_count;
    size_t vectors;            /* of four floats */
    unsigned *finished_blocks; /* device memory; zero between launches */
    uint64_t *done;            /* host memory that the ranks share */
    uint64_t sequence;
} floor_arguments_t;

#endif
