/* The work of a neighbourhood collective whose ranks are all in one group. */
#include "collectives/routes/common/work.h"

static int sent_block(const work_t *work, edge_t edge)
{
    return patterns[work->kind].sends_each ? edge.sent : 0;
}

bool neighbors_match(const work_t *work)
{
    bool match = work->edges != NULL && work->edges->all_matched;
    for (int i = 0; match && i < work->edges->count; i++) {
        edge_t edge = work->edges->list[i];
        match = view_bytes(&work->members[edge.from].input, sent_block(work, edge)) ==
                view_bytes(&work->members[edge.to].output, edge.received);
    }
    return match;
}

/* A block that goes to several neighbours is read once. */
void neighbors_add_moves(const work_t *work, launcher_t *launcher)
{
    const edges_t *edges = work->edges;
    uint64_t targets[MOST_RANKS_PER_GPU];
    unsigned count = 0;
    for (int i = 0; i < edges->count; i++) {
        edge_t edge = edges->list[i];
        if (!work_sends_for(work, edge.from)) {
            continue;
        }
        piece_t target = view_piece(&work->members[edge.to].output, edge.received, work->fragment,
                                    work->fragment);
        if (target.bytes > 0) {
            targets[count++] = target.address;
        }
        bool has_more_targets = !patterns[work->kind].sends_each && i + 1 < edges->count &&
                                edges->list[i + 1].from == edge.from;
        if (!has_more_targets || count == MOST_RANKS_PER_GPU) {
            piece_t source = view_piece(&work->members[edge.from].input, sent_block(work, edge),
                                        work->fragment, work->fragment);
            onc_launcher_add(launcher, FOLD_TOTAL, source.bytes, &source.address, 1, targets,
                             count);
            count = 0;
        }
    }
}
