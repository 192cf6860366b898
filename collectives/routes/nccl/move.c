/* Collectives that only move data. A leader sends and receives for all ranks on its GPU. */
#include "collectives/routes/nccl/program.h"

#include <sys/param.h>

static bool is_local(const team_t *team, int rank)
{
    return team->group_of[rank] == team->group;
}

/* Is called for each message between this GPU and another. */
typedef void (*visit_t)(void *data, piece_t piece, int peer, unsigned direction);

/* Both ends list the messages between two GPUs by sender and then by receiver, so they match. */
static void visit_messages(const work_t *work, visit_t visit, void *data)
{
    const team_t *team = work->team;
    const pattern_t *pattern = &patterns[work->kind];
    for (int from = 0; from < team->member_count; from++) {
        for (int to = 0; to < team->size; to++) {
            piece_t piece = work_source(work, from, to);
            if (piece.bytes > 0 && !is_local(team, to) &&
                pattern_connects(pattern, work->root, team->members[from], to)) {
                visit(data, piece, team->group_of[to], LINK_SENDS);
            }
        }
    }
    for (int from = 0; from < team->size; from++) {
        for (int to = 0; to < team->member_count && !is_local(team, from); to++) {
            piece_t piece = work_target(work, from, to);
            if (piece.bytes > 0 && pattern_connects(pattern, work->root, from, team->members[to])) {
                visit(data, piece, team->group_of[from], LINK_RECEIVES);
            }
        }
    }
}

static void queue_message(void *data, piece_t piece, int peer, unsigned direction)
{
    program_t *program = data;
    if (direction == LINK_SENDS) {
        PROGRAM_CALL(program, ncclSend, (const void *)piece.address, piece.bytes, ncclUint8, peer);
    } else {
        PROGRAM_CALL(program, ncclRecv, (void *)piece.address, piece.bytes, ncclUint8, peer);
    }
}

static span_t broadcasting_ranks(const work_t *work)
{
    return patterns[work->kind].from_root ? (span_t){(uint64_t)work->root, (uint64_t)work->root + 1}
                                          : (span_t){0, (uint64_t)work->team->size};
}

/* Each block reaches a GPU once, in its first member's output. */
static void broadcast(program_t *program)
{
    const work_t *work = &program->work;
    const team_t *team = work->team;
    span_t ranks = broadcasting_ranks(work);
    int member = 0;
    for (int from = (int)ranks.begin; from < (int)ranks.end; from++) {
        while (is_local(team, from) && team->members[member] != from) {
            member++;
        }
        piece_t piece =
            is_local(team, from) ? work_source(work, member, 0) : work_target(work, from, 0);
        if (piece.bytes > 0) {
            PROGRAM_CALL(program, ncclBroadcast, (const void *)piece.address, (void *)piece.address,
                         piece.bytes, ncclUint8, team->group_of[from]);
        }
    }
}

static void add_fan_out(const work_t *work, launcher_t *launcher)
{
    const team_t *team = work->team;
    span_t ranks = broadcasting_ranks(work);
    for (int from = (int)ranks.begin; from < (int)ranks.end; from++) {
        if (is_local(team, from)) {
            continue;
        }
        uint64_t targets[MOST_RANKS_PER_GPU];
        for (int to = 1; to < team->member_count; to++) {
            targets[to - 1] = work_target(work, from, to).address;
        }
        piece_t received = work_target(work, from, 0);
        onc_launcher_add(launcher, FOLD_TOTAL, received.bytes, &received.address, 1, targets,
                         (unsigned)team->member_count - 1);
    }
}

/* With equal groups of consecutive ranks, a group's blocks are one block to NCCL. */
static bool may_gather_in_one_call(const work_t *work)
{
    const team_t *team = work->team;
    return work->kind == KIND_ALLGATHER && team->run_count == team->groups &&
           team->groups * team->largest_group == team->size;
}

static void gather_in_one_call(program_t *program)
{
    const work_t *work = &program->work;
    const team_t *team = work->team;
    piece_t own = work_source(work, 0, 0);
    uint64_t outputs[MOST_RANKS_PER_GPU] = {0};
    launcher_t launcher;
    program_open(program, &launcher);
    for (int i = 0; i < team->member_count; i++) {
        outputs[i] = work_target(work, 0, i).address;
        if (team->member_count > 1) {
            onc_launcher_add_copy(&launcher, own.bytes, work_source(work, i, 0).address,
                                  work_target(work, team->members[i], 0).address);
        }
    }
    program_close(program, &launcher);
    uint64_t input =
        team->member_count > 1 ? work_target(work, team->members[0], 0).address : own.address;
    PROGRAM_CALL(program, ncclAllGather, (const void *)input, (void *)outputs[0],
                 own.bytes * (uint64_t)team->member_count, ncclUint8);
    program_open(program, &launcher);
    onc_launcher_add(&launcher, FOLD_TOTAL, own.bytes * (uint64_t)team->size, outputs, 1,
                     outputs + 1, (unsigned)team->member_count - 1);
    program_close(program, &launcher);
}

static void move_between_gpus(program_t *program, span_t chunk, int turn)
{
    (void)turn;
    program->work.slice = chunk;
    program_check(program, onc_nccl.ncclGroupStart());
    if (pattern_broadcasts(&patterns[program->work.kind])) {
        broadcast(program);
    } else {
        visit_messages(&program->work, queue_message, program);
    }
    program_check(program, onc_nccl.ncclGroupEnd());
}

static void move_within_gpu(program_t *program, launcher_t *launcher, span_t chunk, int turn)
{
    (void)turn;
    program->work.slice = chunk;
    work_add_local_moves(&program->work, launcher);
    if (pattern_broadcasts(&patterns[program->work.kind])) {
        add_fan_out(&program->work, launcher);
    }
}

void program_move(program_t *program)
{
    static const pipeline_t steps = {NULL, move_between_gpus, move_within_gpu};
    const work_t *work = &program->work;
    if (may_gather_in_one_call(work) && !program->any_scratch && !program->any_unaligned) {
        gather_in_one_call(program);
        return;
    }
    span_t range = {work->fragment.begin, MIN(work->fragment.end, program->longest)};
    program_pipeline(program, &steps, range,
                     work->team->largest_group > 1 ? program_chunk_bytes(1) : program->longest);
}

static void want_link(void *known, piece_t piece, int peer, unsigned direction)
{
    (void)piece;
    connections_want_link(known, peer, direction);
}

void move_wants(const work_t *work, uint64_t longest, connections_t *known)
{
    if (may_gather_in_one_call(work)) {
        connections_want_call(known, (nccl_shape_t){CALL_ALLGATHER, ncclUint8, ncclSum, 1},
                              longest * (uint64_t)work->team->size);
    }
    if (pattern_broadcasts(&patterns[work->kind])) {
        connections_want_broadcast(known);
    } else {
        visit_messages(work, want_link, known);
    }
}
