/*
 * Where the ranks on one GPU meet. Each has a slot in its own segment, and all count steps alike.
 *
 * In a step every member posts. One of them, the leader, collects the posts and either launches a
 * kernel, which sets the leader's flag, or writes a verdict. A member with host
 * buffers knows that the call will be staged, so it skips the step without waiting.
 */
#ifndef ONC_SHARED_BOARD_H
#define ONC_SHARED_BOARD_H

#include "collectives/core/ballot.h"
#include "collectives/core/work.h"
#include "collectives/shared/mappings.h"

/* A view at its owner's addresses. */
typedef struct {
    view_t view;
    int export;    /* -1 if no other process needs to map it */
    int list_unit; /* where view.list is in the owner's arena */
} offer_t;

typedef struct {
    ballot_t ballot;
    offer_t input, output;
} post_t;

/* What a rank tells the others about its slot. */
typedef struct {
    segment_name_t segment;
    int unit; /* -1 if it has none */
    uint32_t flag_offset;
} seat_t;

typedef struct {
    peer_t *peer;
    struct slot *slot;
    flag_t *flag;
} member_t;

typedef struct {
    int count, self, leader;
    bool seated;   /* every member has a slot, so all post */
    bool complete; /* and this one reaches them all */
    uint64_t step;
    uint8_t late_steps; /* a bit for each of the last that this member led */
    int unit;
    uint64_t flag_address;
    member_t *members;
    extent_t *lists;
    int list_unit;
    views_t *views; /* the leader's, after board_map */
    mapping_t **mappings;
    int mapping_count;
    bool small_pages;
} board_t;

typedef enum {
    OUTCOME_PENDING,
    OUTCOME_DONE,
    OUTCOME_VERDICT, /* the merged ballot says what to do instead */
    OUTCOME_LEAD     /* this member now leads */
} outcome_t;

/* On a zeroed board: take a seat, tell the others, and join them in the order of their ranks. */
void board_take_seat(board_t *board, onc_gpu_t *gpu, seat_t *seat);
void board_join(board_t *board, const seat_t *seats, int count, int self);
void board_leave(board_t *board);

/* Room for this member's list of `length` blocks on one side, the same in every call. */
extent_t *board_list(board_t *board, int length, bool output, int *unit);

/* Each of these begins a step. Without a post, the last one stands. */
void board_post(board_t *board, const post_t *post);
void board_skip(board_t *board);

/* This member's buffers may be used now. The leader of a direct launch waits for that. */
void board_report_ready(board_t *board);

bool board_has_arrived(const board_t *board, int member);

/* For members that do not lead. */
outcome_t board_watch(board_t *board, ballot_t *all);
bool board_leader_was_late(const board_t *board);

/* For the leader. board_collect is false until all have arrived. */
bool board_collect(const board_t *board, ballot_t *all);
bool board_is_ready(const board_t *board);
int board_latecomer(board_t *board, uint64_t lateness);
void board_hand_over(board_t *board, int successor);
void board_announce(board_t *board, const ballot_t *all);
void board_announce_done(board_t *board);
CUresult board_map(board_t *board, onc_gpu_t *gpu);
void board_unmap(board_t *board);
bool board_flag_is_set(const board_t *board);

/*
 * After a failure, a member may return only when nothing can write to its buffers any more. The
 * leader claims a step before it launches, which fails if a member has abandoned the board.
 */
bool board_claim(board_t *board);
void board_unclaim(board_t *board);
void board_abandon(board_t *board);
bool board_is_abandoned(const board_t *board);
bool board_is_quiet(const board_t *board);

#endif
