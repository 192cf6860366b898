#include "collectives/core/choice.h"

enum {
    KIND_SHIFT = 48,
    ROOT_SHIFT = 16,
    OPERATOR_SHIFT = 8
};

uint64_t signature_of(kind_t kind, int root, reduction_t reduction)
{
    return (uint64_t)kind << KIND_SHIFT | (uint64_t)(uint32_t)root << ROOT_SHIFT |
           (uint64_t)reduction.op << OPERATOR_SHIFT | (uint64_t)reduction.element;
}

kind_t signature_kind(uint64_t signature)
{
    return (kind_t)(signature >> KIND_SHIFT);
}

int signature_root(uint64_t signature)
{
    return (int)(uint32_t)(signature >> ROOT_SHIFT);
}

static fault_t find_fault(const ballot_t *all)
{
    uint64_t least = range_least(all->signature);
    if (signature_kind(least) != signature_kind(all->signature.most)) {
        return FAULT_COLLECTIVE;
    }
    if (signature_root(least) != signature_root(all->signature.most)) {
        return FAULT_ROOT;
    }
    if (range_differs(all->signature)) {
        return FAULT_OP;
    }
    if ((all->flags & BALLOT_OUT_OF_RANGE) != 0) {
        return FAULT_RANGE;
    }
    return range_differs(all->bytes) || (all->flags & BALLOT_SIZES_DIFFER) != 0 ? FAULT_SIZE
                                                                                : FAULT_NONE;
}

static choice_t staged(reason_t reason)
{
    return (choice_t){.route = ROUTE_STAGED, .reason = reason};
}

static bool forced(const settings_t *with)
{
    return with->strict || with->route == FORCE_SHARED || with->route == FORCE_NCCL;
}

static choice_t choose_for_team(const ballot_t *all, int gpus, const settings_t *with)
{
    bool several = gpus > 1 || with->route == FORCE_NCCL;
    if (several && with->route == FORCE_SHARED) {
        return staged(REASON_FORCED);
    }
    /* Ranks that share a GPU would each need copies, where NCCL needs only their leader. */
    size_t least = several && (all->flags & BALLOT_SHARES_GPU) == 0 ? with->nccl_min_bytes : 0;
    if ((all->flags & BALLOT_UNEXPORTABLE) != 0 && with->scratch_min_bytes > least) {
        least = with->scratch_min_bytes;
    }
    if (all->longest < least && !forced(with) && (all->flags & BALLOT_SHUN_HOST) == 0) {
        return staged(REASON_SMALL);
    }
    return (choice_t){.route = several ? ROUTE_NCCL : ROUTE_SHARED};
}

choice_t choose(const ballot_t *all, int gpus, const settings_t *with)
{
    if (range_differs(all->settings)) {
        return staged(REASON_SETTINGS_DIFFER);
    }
    if ((all->flags & BALLOT_DEVICE) == 0) {
        return (choice_t){.route = ROUTE_PASS};
    }
    fault_t fault = find_fault(all);
    if (fault != FAULT_NONE) {
        return (choice_t){.fault = fault};
    }
    bool host = (all->flags & BALLOT_HOST) != 0;
    /* Objections from here up concern the team on record, and may not hold for the new one. */
    bool lasting = all->reason != REASON_NONE && all->reason < REASON_CROWDED;
    if ((all->flags & BALLOT_MOVED) != 0 && !host && !lasting) {
        return (choice_t){.regroup = true};
    }
    if (host && all->reason < REASON_HOST_MEMORY) {
        return staged(REASON_HOST_MEMORY);
    }
    if (all->reason != REASON_NONE) {
        return staged((reason_t)all->reason);
    }
    return choose_for_team(all, gpus, with);
}

bool is_probe(uint64_t call_number, uint64_t common_bytes, const settings_t *with)
{
    uint64_t stride = (uint64_t)with->probe_stride;
    if (forced(with) || common_bytes >= with->probe_bytes) {
        return true;
    }
    return call_number < stride ? (call_number & (call_number - 1)) == 0
                                : call_number % stride == 0;
}
