#include "collectives/routes/common/work.h"

#include <sys/param.h>

/* The part of the fragment that this rank launches. It may be empty. */
static span_t work_range(const work_t *work)
{
    uint64_t begin = MAX(work->fragment.begin, work->slice.begin);
    return (span_t){begin, MAX(begin, MIN(work->fragment.end, work->slice.end))};
}

uint64_t view_bytes(const view_t *view, int block)
{
    if (block >= view->blocks) {
        return 0;
    }
    return view->list != NULL ? view->list[block].bytes : view->bytes;
}

piece_t view_piece(const view_t *view, int block, span_t fragment, span_t range)
{
    uint64_t begin = MAX(range.begin, view->origin);
    uint64_t end = MIN(range.end, view->origin + view_bytes(view, block));
    if (begin >= end) {
        return (piece_t){0};
    }
    bool listed = view->list != NULL && !view->in_scratch;
    uint64_t start = listed ? view->list[block].address : (uint64_t)block * view->stride;
    uint64_t first_held = view->in_scratch ? fragment.begin : view->origin;
    return (piece_t){view->address + start + begin - first_held, end - begin, begin};
}

piece_t work_source(const work_t *work, int from, int to_rank)
{
    int block = patterns[work->kind].sends_each ? to_rank : 0;
    return view_piece(&work->members[from].input, block, work->fragment, work_range(work));
}

piece_t work_target(const work_t *work, int from_rank, int to)
{
    int block = patterns[work->kind].receives_each ? from_rank : 0;
    return view_piece(&work->members[to].output, block, work->fragment, work_range(work));
}

/* Each rank's share of a scattered result must begin where that of the rank before it ends. */
static bool shares_adjoin(const work_t *work)
{
    const team_t *team = work->team;
    for (int i = 1; i < team->member_count; i++) {
        const view_t *before = &work->members[i - 1].output;
        if (team->members[i] == team->members[i - 1] + 1 &&
            before->origin + before->bytes != work->members[i].output.origin) {
            return false;
        }
    }
    return true;
}

sizes_t work_compare_sizes(const work_t *work)
{
    const pattern_t *pattern = &patterns[work->kind];
    const team_t *team = work->team;
    if (pattern->reduces) {
        return !pattern->scatters_result || shares_adjoin(work) ? SIZES_MATCH : SIZES_CLASH;
    }
    sizes_t sizes = SIZES_MATCH;
    for (int from = 0; from < team->member_count; from++) {
        for (int to = 0; to < team->member_count; to++) {
            const view_t *output = &work->members[to].output;
            int sent = pattern->sends_each ? team->members[to] : 0;
            int received = pattern->receives_each ? team->members[from] : 0;
            /* A root that keeps its data in place has no output. */
            if (!pattern_connects(pattern, work->root, team->members[from], team->members[to]) ||
                output->blocks == 0) {
                continue;
            }
            uint64_t bytes = view_bytes(&work->members[from].input, sent);
            if (bytes > view_bytes(output, received)) {
                return SIZES_CLASH;
            }
            sizes = bytes < view_bytes(output, received) ? SIZES_LEAVE_ROOM : sizes;
        }
    }
    return sizes;
}

void work_add_local_moves(const work_t *work, launcher_t *launcher)
{
    const pattern_t *pattern = &patterns[work->kind];
    const team_t *team = work->team;
    for (int from = 0; from < team->member_count; from++) {
        uint64_t targets[MOST_RANKS_PER_GPU];
        unsigned count = 0;
        piece_t source = {0};
        for (int to = 0; work_sends_for(work, from) && to < team->member_count; to++) {
            if (!pattern_connects(pattern, work->root, team->members[from], team->members[to])) {
                continue;
            }
            source = work_source(work, from, team->members[to]);
            piece_t target = work_target(work, team->members[from], to);
            if (pattern->sends_each) {
                onc_launcher_add_copy(launcher, target.bytes, source.address, target.address);
            } else if (target.bytes > 0 && target.address != source.address) {
                targets[count++] = target.address;
            }
        }
        onc_launcher_add(launcher, FOLD_TOTAL, source.bytes, &source.address, 1, targets, count);
    }
}

void work_add_results(const work_t *work, launcher_t *launcher, span_t range,
                      const uint64_t *sources, unsigned source_count)
{
    uint64_t whole_targets[MOST_RANKS_PER_GPU];
    unsigned count = 0;
    for (int i = 0; i < work->team->member_count; i++) {
        piece_t target = view_piece(&work->members[i].output, 0, work->fragment, range);
        if (target.bytes == range.end - range.begin) {
            whole_targets[count++] = target.address;
        } else if (target.bytes > 0) {
            uint64_t shifted[MOST_RANKS_PER_GPU];
            for (unsigned s = 0; s < source_count; s++) {
                shifted[s] = sources[s] + target.position - range.begin;
            }
            onc_launcher_add(launcher, FOLD_TOTAL, target.bytes, shifted, source_count,
                             &target.address, 1);
        }
    }
    onc_launcher_add(launcher, FOLD_TOTAL, range.end - range.begin, sources, source_count,
                     whole_targets, count);
}

void work_add_scan(const work_t *work, launcher_t *launcher, span_t range, int first, int count,
                   uint64_t carry)
{
    /* With the carry at index 0, member i's input is at i + 1, and so is its inclusive result. */
    uint64_t sources[MOST_RANKS_PER_GPU + 1] = {carry};
    uint64_t targets[MOST_RANKS_PER_GPU + 1] = {0};
    int shift = work->kind == KIND_SCAN ? 1 : 0;
    work_inputs(work, range, first, count, sources + 1);
    for (int i = 0; i < count; i++) {
        const view_t *output = &work->members[first + i].output;
        targets[i + shift] = view_piece(output, 0, work->fragment, range).address;
    }
    int skipped = carry == 0 ? 1 : 0;
    unsigned length = (unsigned)(count + shift - skipped);
    onc_launcher_add(launcher, FOLD_PREFIX, range.end - range.begin, sources + skipped, length,
                     targets + skipped, length);
}

span_t work_reduced_range(const work_t *work)
{
    span_t range = work_range(work);
    return (span_t){range.begin, MAX(range.begin, MIN(range.end, work->members[0].input.bytes))};
}

void work_inputs(const work_t *work, span_t range, int first, int count, uint64_t *addresses)
{
    for (int i = 0; i < count; i++) {
        addresses[i] =
            view_piece(&work->members[first + i].input, 0, work->fragment, range).address;
    }
}
