/*
 * Scans across GPUs. Consecutive ranks on one GPU form a run. Runs pass their totals on at doubling
 * distances, until each has the carry of all runs before it; a kernel then scans within the run.
 */
#include "collectives/routes/nccl/program.h"
#include "runtime/datatype/totals.h"
#include "runtime/memory/scratch.h"

#include <sys/param.h>

enum {
    BUFFERS_PER_RUN = 3
};

typedef struct {
    int index, first_member, members;
    uint64_t total, carry, incoming;
} local_run_t;

typedef struct {
    local_run_t runs[MOST_RANKS_PER_GPU];
    int count;
} local_runs_t;

static uint64_t chunk_bytes(const team_t *team)
{
    return onc_scratch_share(BUFFERS_PER_RUN * team->largest_group);
}

bool nccl_partials_fit(const team_t *team)
{
    return chunk_bytes(team) > 0 && program_chunk_bytes(2) > 0;
}

static int group_of_run(const team_t *team, int run)
{
    return team->group_of[team->run_starts[run]];
}

static void find_local_runs(const program_t *program, local_runs_t *local)
{
    const team_t *team = program->work.team;
    uint64_t chunk = chunk_bytes(team);
    int member = 0;
    local->count = 0;
    for (int run = 0; run < team->run_count; run++) {
        if (group_of_run(team, run) == team->group) {
            int members = team->run_starts[run + 1] - team->run_starts[run];
            uint64_t room = program->partials + (uint64_t)local->count * BUFFERS_PER_RUN * chunk;
            local->runs[local->count++] =
                (local_run_t){run, member, members, room, room + chunk, room + 2 * chunk};
            member += members;
        }
    }
}

static void pass_totals(program_t *program, const local_runs_t *local, int distance, uint64_t bytes)
{
    const team_t *team = program->work.team;
    const local_run_t *end = local->runs + local->count;
    uint64_t sent = bytes * totals_growth(program->work.reduction);
    program_check(program, onc_nccl.ncclGroupStart());
    for (const local_run_t *run = local->runs; run < end; run++) {
        /* The first round lands in the carry, which has nothing to keep yet. */
        uint64_t landing = distance == 1 ? run->carry : run->incoming;
        if (run->index + distance < team->run_count) {
            PROGRAM_CALL(program, ncclSend, (const void *)run->total, sent, ncclUint8,
                         group_of_run(team, run->index + distance));
        }
        if (run->index >= distance) {
            PROGRAM_CALL(program, ncclRecv, (void *)landing, sent, ncclUint8,
                         group_of_run(team, run->index - distance));
        }
    }
    program_check(program, onc_nccl.ncclGroupEnd());
    launcher_t launcher;
    program_open(program, &launcher);
    for (const local_run_t *run = local->runs; run < end; run++) {
        if (run->index >= distance && distance == 1) {
            program_fold(&launcher, bytes, run->carry, run->total, run->total);
        } else if (run->index >= distance) {
            program_fold(&launcher, bytes, run->incoming, run->total, run->total);
            program_fold(&launcher, bytes, run->incoming, run->carry, run->carry);
        }
    }
    program_close(program, &launcher);
}

static void scan_chunk(program_t *program, const local_runs_t *local, span_t range)
{
    const local_run_t *end = local->runs + local->count;
    launcher_t launcher;
    program_open(program, &launcher);
    for (const local_run_t *run = local->runs; run < end; run++) {
        program_combine(program, &launcher, range, run->first_member, run->members, run->total);
    }
    program_close(program, &launcher);
    for (int distance = 1; distance < program->work.team->run_count; distance *= 2) {
        pass_totals(program, local, distance, range.end - range.begin);
    }
    program_open(program, &launcher);
    for (const local_run_t *run = local->runs; run < end; run++) {
        work_add_scan(&program->work, &launcher, range, run->first_member, run->members,
                      run->index > 0 ? totals_for_task(program->work.reduction, run->carry) : 0);
    }
    program_close(program, &launcher);
}

void program_scan(program_t *program)
{
    local_runs_t local;
    find_local_runs(program, &local);
    uint64_t chunk = chunk_bytes(program->work.team) / totals_growth(program->work.reduction);
    span_t all = work_reduced_range(&program->work);
    for (uint64_t begin = all.begin; begin < all.end && program_is_ok(program); begin += chunk) {
        scan_chunk(program, &local, (span_t){begin, MIN(begin + chunk, all.end)});
    }
}

void scan_wants(const work_t *work, connections_t *known)
{
    const team_t *team = work->team;
    for (int run = 0; run < team->run_count; run++) {
        bool is_local = group_of_run(team, run) == team->group;
        for (int distance = 1; is_local && distance < team->run_count; distance *= 2) {
            if (run + distance < team->run_count) {
                connections_want_link(known, group_of_run(team, run + distance), LINK_SENDS);
            }
            if (run >= distance) {
                connections_want_link(known, group_of_run(team, run - distance), LINK_RECEIVES);
            }
        }
    }
}
