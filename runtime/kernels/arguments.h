/* What the kernels take, each as its one by-value parameter. Plain C, shared with CUDA C++. */
#ifndef ONC_RUNTIME_KERNELS_ARGUMENTS_H
#define ONC_RUNTIME_KERNELS_ARGUMENTS_H

#include <stdint.h>

enum {
    KERNEL_THREADS = 512,
    RESIDENT_BLOCKS = 2, /* of that size, on each multiprocessor */
    VECTOR_BYTES = 16,
    CACHE_LINE = 128,
    BATCH_TASKS = 16,
    INLINE_ROWS = 8,
    STRIDED_LEVELS = 4,
    /* Launches slow down with the size of their arguments, which is what limits this. */
    MOST_RANKS_PER_GPU = 32,
    BATCH_ADDRESSES = 2 * (MOST_RANKS_PER_GPU + 1)
};

/*
 * A block runs only if it finds `started` set, or can set it while the first four bytes are 0. The
 * last block to finish clears it and counts a run, in one step. See transfer/claim.h.
 */
typedef struct {
    uint8_t started, refused, unused, refused_too;
    uint32_t runs;
} claim_word_t;

/* The last block to finish stores 1 in the uint64_t at `flag`, unless flag is 0. */
typedef struct {
    uint64_t flag;
    uint64_t finished_blocks; /* a zeroed uint32_t in device memory, one for each stream */
    uint64_t system_scope;    /* not 0 if the results are for the host or for another GPU */
    uint64_t claim;           /* a claim_word_t, or 0 */
    uint64_t start_flag;      /* unless it is 0, the block that takes the claim stores 1 there */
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

/*
 * Data in nested loops. Each block of the innermost is contiguous, unless there is a table of runs.
 * With no loops and no table, all of it is contiguous.
 */
typedef struct {
    uint64_t base;
    uint64_t first;     /* the position in the packed form at which a copy begins */
    uint64_t runs;      /* where the GPU can read them: the outermost, then the inner ones */
    uint32_t run_count; /* of the outermost */
    uint16_t run_unit;  /* a power of two that divides their offsets and lengths, or 0 */
    uint16_t level_count;
    struct {
        uint64_t block_bytes;
        int64_t stride;
    } levels[STRIDED_LEVELS]; /* from the outermost inwards */
} strided_t;

/* One copy. If both ends are contiguous, `unit` is 0 and the task and its addresses describe it. */
typedef struct {
    task_t task;
    uint64_t addresses[2];
    uint64_t unit; /* 1, 2, 4, 8 or 16: divides every address and length */
    strided_t from, to;
} row_t;

/*
 * For onc_transfer. Row y of the grid makes copy y, of the table if there is one. If no copy has
 * gaps, rows end before their `from`, so that a whole halo fits in the arguments.
 */
typedef struct {
    signal_t signal;
    uint64_t table, row_bytes;
    row_t rows[INLINE_ROWS];
} rows_t;

#endif
