/* What the kernels take, each as its one by-value parameter. Plain C, shared with CUDA C++. */
#ifndef ONC_RUNTIME_KERNELS_ARGUMENTS_H
#define ONC_RUNTIME_KERNELS_ARGUMENTS_H

#include <stdint.h>

enum {
    KERNEL_THREADS = 512,
    RESIDENT_BLOCKS = 2, /* of that size, on each multiprocessor */
    VECTOR_BYTES = 16,
    BATCH_TASKS = 16,
    BATCH_TRANSFERS = 8,
    STRIDED_LEVELS = 4,
    /* Launches slow down with the size of their arguments, which is what limits this. */
    MOST_RANKS_PER_GPU = 32,
    BATCH_ADDRESSES = 2 * (MOST_RANKS_PER_GPU + 1)
};

/* The last block to finish stores 1 in the uint64_t at `flag`, unless flag is 0. */
typedef struct {
    uint64_t flag;
    uint64_t finished_blocks; /* a zeroed uint32_t in device memory, one for each stream */
    uint64_t system_scope;    /* not 0 if the results are for the host or for another GPU */
} signal_t;

typedef enum {
    FOLD_TOTAL, /* every target gets the reduction of all sources */
    FOLD_PREFIX /* target i, unless it is 0, gets that of sources 0 to i */
} fold_t;

/* A copy is a task with one source. Sources and targets are ranges of batch_t.addresses. */
typedef struct {
    uint64_t bytes;
    uint64_t vectors; /* these follow `head`; the bytes around them go element by element */
    uint32_t rounds;  /* vectors for each thread, adjoining within a block; 0 interleaves blocks */
    uint16_t head;
    uint8_t aligned; /* every vector of every buffer is on a 16-byte boundary */
    uint8_t fold;
    uint8_t first_source, sources, first_target, targets;
    uint32_t unused; /* in place of padding, so that tasks can be compared as bytes */
} task_t;

/* For onc_copy and onc_reduce_<op>_<element>. Row y of the grid runs task y. */
typedef struct {
    signal_t signal;
    task_t tasks[BATCH_TASKS];
    uint64_t addresses[BATCH_ADDRESSES];
} batch_t;

/*
 * Equal blocks at equal distances within one element of a datatype. A block is either contiguous,
 * or is itself made of runs, whose offsets and packed positions count from the start of the block.
 */
typedef struct {
    int64_t offset, stride;
    uint64_t block_bytes;
    uint64_t packed_start; /* bytes of the element, or of the enclosing block, before this run */
    uint32_t first_inner;  /* counts from the end of the outermost runs */
    uint32_t inner_count;  /* 0 for contiguous blocks */
} run_t;

/* For onc_pack: moves bytes [first, first + bytes) of a typed buffer to or from `packed`. */
typedef struct {
    uint64_t typed, packed;
    uint64_t first, bytes;
    uint64_t element_bytes;
    int64_t extent;
    uint64_t runs; /* in memory that the GPU can read: the outermost runs, then the inner ones */
    uint64_t run_count; /* of the outermost */
    run_t only_run;     /* used if run_count is 1, so that simple types need no table */
    uint32_t unit;      /* 1, 2, 4, 8 or 16: divides every address and length */
    uint32_t unpack;
} packing_t;

/* Data in nested loops, which needs no table. With no levels it is contiguous. */
typedef struct {
    uint64_t base;
    uint64_t level_count;
    struct {
        uint64_t block_bytes;
        int64_t stride;
    } levels[STRIDED_LEVELS]; /* from the outermost inwards */
} strided_t;

/* For onc_transfer: row y of the grid unpacks source y into target y, whose `packed` is unused. */
typedef struct {
    signal_t signal;
    struct {
        strided_t source;
        packing_t target;
    } rows[BATCH_TRANSFERS];
} transfers_t;

#endif
