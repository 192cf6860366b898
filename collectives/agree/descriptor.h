/* How a rank describes its buffers to the rank that launches the kernel. */
#ifndef ONC_AGREE_DESCRIPTOR_H
#define ONC_AGREE_DESCRIPTOR_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t address, bytes;
} extent_t;

/* One side of one rank: dense blocks, at equal distances or listed. */
typedef struct {
    uint64_t address, stride, bytes; /* with a list, `address` is added to its entries */
    uint64_t origin; /* position of the first byte; not 0 only in a scattered result */
    const extent_t *list;
    int blocks;
    bool in_scratch; /* holds just the current fragment of each block, `stride` apart */
} view_t;

typedef struct {
    view_t input, output;
} views_t;

/* A view at its owner's addresses, with what another process needs to map it. */
typedef struct {
    view_t view;
    int export;      /* -1 if no other process needs to map it */
    int list_offset; /* where view.list is in the owner's arena, in bytes */
} descriptor_t;

typedef struct {
    descriptor_t input, output;
} descriptors_t;

#endif
