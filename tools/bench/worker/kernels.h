/* What the worker's C code and its kernels must agree on. */
#ifndef BENCH_KERNELS_H
#define BENCH_KERNELS_H

#include "tools/bench/worker/message.h"

#include <stddef.h>
#include <stdint.h>

#define BLOCK_THREADS 256
#define FLOOR_MAX_RANKS 16

/* How a floor kernel's last block releases the ranks. */
typedef struct {
    unsigned *finished_blocks; /* device memory; zero between launches */
    uint64_t *done;            /* host memory that the ranks share */
    uint64_t sequence;
} floor_signal_t;

typedef struct {
    const void *inputs[FLOOR_MAX_RANKS];
    void *outputs[FLOOR_MAX_RANKS];
    int input_count, output_count;
    size_t vectors; /* of four floats */
} floor_arguments_t;

/* The grid has equally many blocks for each message of each sender. */
typedef struct {
    const void *inputs[FLOOR_MAX_RANKS];
    void *outputs[FLOOR_MAX_RANKS];
    message_t messages[MOST_MESSAGES];
    unsigned message_count, ranks, first_sender;
    unsigned blocks_per_message;
    unsigned items; /* in each message: vectors of four floats, or the doubles of a face */
    unsigned edge;
} floor_exchange_t;

#endif
