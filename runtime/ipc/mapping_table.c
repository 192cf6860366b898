#include "runtime/ipc/mapping_table.h"

static TAILQ_HEAD(mapping_list, mapping) oldest_first = TAILQ_HEAD_INITIALIZER(oldest_first);
static struct mapping_list stale = TAILQ_HEAD_INITIALIZER(stale);
static int gpus_gone;

/* A mapping with users can be stale too: the owner withdraws only after the transfer is over. */
static void check(mapping_t *mapping)
{
    bool valid = mapping->buffer_id != 0 && mapping->buffer_id == export_of(mapping)->buffer_id &&
                 !mapping->gpu->gone;
    if (!valid && !mapping->stale) {
        mapping->stale = true;
        TAILQ_REMOVE(&oldest_first, mapping, link);
        TAILQ_INSERT_TAIL(&stale, mapping, link);
    }
}

void mapping_table_add(mapping_t *mapping)
{
    mapping->same_export = mapping->peer->mappings[mapping->export];
    mapping->peer->mappings[mapping->export] = mapping;
    mapping->listed = true;
    TAILQ_INSERT_TAIL(&oldest_first, mapping, link);
    /* An owner that gave up on the call may have withdrawn it before it saw us as an importer. */
    check(mapping);
}

void mapping_table_remove(mapping_t *mapping)
{
    INVARIANT(mapping->listed);
    mapping_t **link = &mapping->peer->mappings[mapping->export];
    while (*link != mapping) {
        link = &(*link)->same_export;
    }
    *link = mapping->same_export;
    struct mapping_list *list = mapping->stale ? &stale : &oldest_first;
    TAILQ_REMOVE(list, mapping, link);
    mapping->listed = false;
}

mapping_t *mapping_table_find(const onc_gpu_t *gpu, const peer_t *peer, int export)
{
    uint64_t buffer_id = peer->segment->exports[export].buffer_id;
    mapping_t *found = peer->mappings[export];
    while (found != NULL && (found->gpu != gpu || found->buffer_id != buffer_id || found->stale)) {
        found = found->same_export;
    }
    return found;
}

mapping_t *mapping_table_oldest(void)
{
    return TAILQ_FIRST(&oldest_first);
}

/* False if the peer has overwritten entries of its log that we had not read. */
static bool read_withdrawal_log(peer_t *peer)
{
    const segment_t *segment = peer->segment;
    uint64_t first = peer->withdrawals_seen;
    peer->withdrawals_seen = segment->withdrawals;
    for (uint64_t i = first; i < peer->withdrawals_seen && i - first < WITHDRAWAL_LOG; i++) {
        mapping_t *mapping = peer->mappings[segment->withdrawal_log[i % WITHDRAWAL_LOG]];
        for (; mapping != NULL; mapping = mapping->same_export) {
            check(mapping);
        }
    }
    return segment->withdrawals - first < WITHDRAWAL_LOG;
}

static bool another_gpu_is_gone(void)
{
    int before = gpus_gone;
    gpus_gone = 0;
    for (const onc_gpu_t *gpu = gpus_first(); gpu != NULL; gpu = gpu->next) {
        gpus_gone += gpu->gone ? 1 : 0;
    }
    return gpus_gone != before;
}

mapping_t *mapping_table_stale(void)
{
    bool check_all = another_gpu_is_gone();
    for (peer_t *peer = segment_peers(); peer != NULL; peer = peer->next) {
        check_all |= !read_withdrawal_log(peer);
    }
    mapping_t *mapping = check_all ? TAILQ_FIRST(&oldest_first) : NULL;
    while (mapping != NULL) {
        mapping_t *next = TAILQ_NEXT(mapping, link);
        check(mapping);
        mapping = next;
    }
    return TAILQ_FIRST(&stale);
}

void mapping_table_stop(void)
{
    INVARIANT(TAILQ_EMPTY(&oldest_first) && TAILQ_EMPTY(&stale));
    gpus_gone = 0;
}
