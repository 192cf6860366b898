/* A collective as the rank that launches it sees it: its group's buffers, at its own addresses. */
#ifndef ONC_CORE_WORK_H
#define ONC_CORE_WORK_H

#include "collectives/core/pattern.h"
#include "collectives/core/team.h"
#include "collectives/kernels/launcher.h"

typedef struct {
    uint64_t address, bytes;
} extent_t;

/* One side of one rank: dense blocks, at equal distances or listed. */
typedef struct {
    uint64_t address, stride, bytes; /* with a list, `address` is added to its entries */
    uint64_t origin; /* position of the first byte; not 0 only in a scattered result */
    const extent_t *list;
    int blocks;
    bool in_scratch; /* holds just the current window of each block, `stride` apart */
} view_t;

typedef struct {
    view_t input, output;
} views_t;

/* The same range of positions in every block. */
typedef struct {
    uint64_t begin, end;
} window_t;

typedef struct {
    uint64_t address, bytes, position;
} piece_t;

typedef struct {
    kind_t kind;
    int root;
    const reduction_t *reduction; /* NULL for a collective that only moves data */
    const team_t *team;
    const views_t *members;
    window_t window;
    onc_gpu_t *gpu;
    onc_stream_t stream;
    bool small_pages; /* in some of the buffers */
} work_t;

uint64_t view_bytes(const view_t *view, int block);

/* What lies in `range` of a block, while scratch holds `window`. Empty if there is no block. */
piece_t view_piece(const view_t *view, int block, window_t window, window_t range);

/* What member `from` sends to a rank, and where member `to` puts what a rank sends. */
piece_t work_source(const work_t *work, int from, int to_rank);
piece_t work_target(const work_t *work, int from_rank, int to);

/* Whether, within the group, every block is as long for its receiver as for its sender. */
bool work_sizes_match(const work_t *work);

/* Adds the copies between members of the group. */
void work_add_local_moves(const work_t *work, launcher_t *launcher);

/* Adds tasks that fold `sources`, each the whole of `range`, into the members' outputs. */
void work_add_results(const work_t *work, launcher_t *launcher, window_t range,
                      const uint64_t *sources, unsigned source_count);

/* Adds a scan of `range` over `count` members from `first`, on top of `carry` unless that is 0. */
void work_add_scan(const work_t *work, launcher_t *launcher, window_t range, int first, int count,
                   uint64_t carry);

/* The part of the window that a reduction's inputs cover. */
window_t work_reduced_range(const work_t *work);

void work_inputs(const work_t *work, window_t range, int first, int count, uint64_t *addresses);

#endif
