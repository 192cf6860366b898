/*
 * Reductions across GPUs. With one rank per GPU, NCCL works on the caller's buffers. Otherwise,
 * chunk by chunk, a kernel combines the group's inputs in scratch, the leaders reduce that, and a
 * kernel gives each member its share. bfloat16 always goes that way, as 32-bit totals, because
 * NCCL's own sums of it round at every hop.
 */
#include "collectives/routes/nccl/native.h"
#include "collectives/routes/nccl/program.h"
#include "runtime/datatype/totals.h"
#include "runtime/memory/scratch.h"

#include <sys/param.h>

static bool is_direct(const program_t *program)
{
    const work_t *work = &program->work;
    bool has_call = work->kind == KIND_ALLREDUCE || work->kind == KIND_REDUCE ||
                    (work->kind == KIND_REDUCE_SCATTER_BLOCK && !program->any_scratch);
    return has_call && work->team->largest_group == 1 && !program->any_unaligned &&
           find_native(*work->reduction).exists;
}

bool nccl_needs_partials(const program_t *program)
{
    return program->work.reduction != NULL && !is_direct(program);
}

static void reduce_natively(program_t *program, native_t native, uint64_t input, uint64_t output,
                            uint64_t bytes)
{
    const work_t *work = &program->work;
    if (work->kind == KIND_REDUCE) {
        PROGRAM_CALL(program, ncclReduce, (const void *)input, (void *)output,
                     bytes / native.number_bytes, native.type, native.op,
                     work->team->group_of[work->root]);
    } else {
        PROGRAM_CALL(program, ncclAllReduce, (const void *)input, (void *)output,
                     bytes / native.number_bytes, native.type, native.op);
    }
}

static void reduce_directly(program_t *program, native_t native)
{
    piece_t input = work_source(&program->work, 0, 0);
    piece_t output = work_target(&program->work, 0, 0);
    if (program->work.kind == KIND_REDUCE_SCATTER_BLOCK) {
        PROGRAM_CALL(program, ncclReduceScatter, (const void *)input.address,
                     (void *)output.address, output.bytes / native.number_bytes, native.type,
                     native.op);
    } else {
        reduce_natively(program, native, input.address, output.address, input.bytes);
    }
}

/* For what NCCL cannot reduce: up a binomial tree to the first GPU, and back by broadcast. */
static void reduce_by_tree(program_t *program, uint64_t total, uint64_t incoming, uint64_t bytes)
{
    const team_t *team = program->work.team;
    for (int distance = 1; distance < team->groups; distance *= 2) {
        if ((team->group & distance) != 0) {
            PROGRAM_CALL(program, ncclSend, (const void *)total, bytes, ncclUint8,
                         team->group - distance);
            break;
        }
        if (team->group + distance < team->groups) {
            PROGRAM_CALL(program, ncclRecv, (void *)incoming, bytes, ncclUint8,
                         team->group + distance);
            launcher_t launcher;
            program_open(program, &launcher);
            program_fold(&launcher, bytes, total, incoming, total);
            program_close(program, &launcher);
        }
    }
    PROGRAM_CALL(program, ncclBroadcast, (const void *)total, (void *)total, bytes, ncclUint8, 0);
}

static native_t native_for_totals(const work_t *work)
{
    return find_native(onc_totals_reduction(*work->reduction));
}

/* The tree needs a second one for what comes in. */
static int buffers_for(const work_t *work)
{
    return native_for_totals(work).exists ? 1 : 2;
}

static uint64_t total_of(const program_t *program, int turn)
{
    return program->partials + (uint64_t)turn * program_chunk_bytes(buffers_for(&program->work));
}

static void combine(program_t *program, launcher_t *launcher, span_t chunk, int turn)
{
    program_combine(program, launcher, chunk, 0, program->work.team->member_count,
                    total_of(program, turn));
}

static void reduce_totals(program_t *program, span_t chunk, int turn)
{
    native_t native = native_for_totals(&program->work);
    uint64_t total = total_of(program, turn);
    uint64_t bytes = (chunk.end - chunk.begin) * totals_growth(program->work.reduction);
    if (native.exists) {
        reduce_natively(program, native, total, total, bytes);
    } else {
        reduce_by_tree(program, total, total_of(program, 2), bytes);
    }
}

static void give_results(program_t *program, launcher_t *launcher, span_t chunk, int turn)
{
    uint64_t total = totals_for_task(program->work.reduction, total_of(program, turn));
    work_add_results(&program->work, launcher, chunk, &total, 1);
}

void program_reduce(program_t *program)
{
    static const pipeline_t steps = {combine, reduce_totals, give_results};
    const work_t *work = &program->work;
    if (is_direct(program)) {
        reduce_directly(program, find_native(*work->reduction));
    } else {
        program_pipeline(program, &steps, work_reduced_range(work),
                         program_chunk_bytes(buffers_for(work)) / totals_growth(work->reduction));
    }
}

static void tree_wants(const team_t *team, connections_t *known)
{
    int distance = 1;
    for (; distance < team->groups && (team->group & distance) == 0; distance *= 2) {
        if (team->group + distance < team->groups) {
            connections_want_link(known, team->group + distance, LINK_RECEIVES);
        }
    }
    if (team->group > 0) {
        connections_want_link(known, team->group - distance, LINK_SENDS);
    }
    connections_want_broadcast(known);
}

void reduce_wants(const work_t *work, uint64_t longest, connections_t *known)
{
    native_t native = native_for_totals(work);
    if (!native.exists) {
        tree_wants(work->team, known);
        return;
    }
    bool may_be_direct = work->team->largest_group == 1 && find_native(*work->reduction).exists;
    longest *= totals_growth(work->reduction);
    nccl_shape_t shape = {work->kind == KIND_REDUCE ? CALL_REDUCE : CALL_ALLREDUCE, native.type,
                          native.op, native.number_bytes};
    bool whole = may_be_direct && work->kind == KIND_ALLREDUCE;
    connections_want_call(known, shape, whole ? longest : MIN(longest, onc_scratch_share(1)));
    if (may_be_direct && work->kind == KIND_REDUCE_SCATTER_BLOCK) {
        shape.call = CALL_REDUCE_SCATTER;
        connections_want_call(known, shape, longest);
    }
}
