/* A collective as the rank that launches it sees it: its group's buffers, at its own addresses. */
#ifndef ONC_ROUTES_COMMON_WORK_H
#define ONC_ROUTES_COMMON_WORK_H

#include "collectives/agree/descriptor.h"
#include "collectives/agree/edges.h"
#include "collectives/agree/team.h"
#include "collectives/call/pattern.h"
#include "runtime/kernels/launcher.h"

/* The same range of positions in every block. */
typedef struct {
    uint64_t begin, end;
} span_t;

typedef struct {
    uint64_t address, bytes, position;
} piece_t;

typedef struct {
    kind_t kind;
    int root;
    const reduction_t *reduction; /* NULL for a collective that only moves data */
    const team_t *team;
    const views_t *members;
    const edges_t *edges; /* of a neighbourhood collective */
    span_t fragment;
    /* If several GPUs share the work: this one's positions, and the members that it sends for. */
    span_t slice;
    uint32_t senders;
    onc_gpu_t *gpu;
    onc_stream_t stream;
    bool small_pages; /* in some of the buffers */
} work_t;

static inline bool work_sends_for(const work_t *work, int member)
{
    return (work->senders >> member & 1) != 0;
}

uint64_t view_bytes(const view_t *view, int block);

/* What lies in `range` of a block, while scratch holds `fragment`. Empty if there is no block. */
piece_t view_piece(const view_t *view, int block, span_t fragment, span_t range);

/* What member `from` sends to a rank, and where member `to` puts what a rank sends. */
piece_t work_source(const work_t *work, int from, int to_rank);
piece_t work_target(const work_t *work, int from_rank, int to);

typedef enum {
    SIZES_MATCH,
    SIZES_LEAVE_ROOM, /* some receiver gives more than is sent */
    SIZES_CLASH
} sizes_t;

/* Of the blocks that pass within the group. */
sizes_t work_compare_sizes(const work_t *work);

/* Adds the copies between members of the group. */
void work_add_local_moves(const work_t *work, launcher_t *launcher);

/* Adds tasks that fold `sources`, each the whole of `range`, into the members' outputs. */
void work_add_results(const work_t *work, launcher_t *launcher, span_t range,
                      const uint64_t *sources, unsigned source_count);

/* Adds a scan of `range` over `count` members from `first`, on top of `carry` unless that is 0. */
void work_add_scan(const work_t *work, launcher_t *launcher, span_t range, int first, int count,
                   uint64_t carry);

/* The positions of a reduction that this rank launches in this fragment. There may be none. */
span_t work_reduced_range(const work_t *work);

/* Lists where `range` begins in the inputs of `count` members from `first`. */
void work_inputs(const work_t *work, span_t range, int first, int count, uint64_t *addresses);

/* neighbors.c */

/* Whether every block has a sender and a receiver, which agree on its size. */
bool neighbors_match(const work_t *work);

void neighbors_add_moves(const work_t *work, launcher_t *launcher);

#endif
