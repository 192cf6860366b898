#include "collectives/agree/decision.h"

#include <sys/param.h>

enum {
    KIND_SHIFT = 48,
    ROOT_SHIFT = 16,
    OPERATOR_SHIFT = 8,
    LEAST_THROUGH_QUICK_SCRATCH = 1 << 10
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

static fault_t find_fault(const proposal_t *all)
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
    if ((all->flags & PROPOSAL_OUT_OF_RANGE) != 0) {
        return FAULT_RANGE;
    }
    bool overflows = (int64_t)all->balance > 0 || (all->flags & PROPOSAL_SIZES_DIFFER) != 0;
    return overflows || range_differs(all->bytes) ? FAULT_SIZE : FAULT_NONE;
}

static decision_t on_host(reason_t reason)
{
    return (decision_t){.action = ACTION_HOST, .reason = reason};
}

decision_t decide(const proposal_t *all)
{
    if ((all->flags & PROPOSAL_DEVICE) == 0) {
        return on_host(REASON_NONE);
    }
    reason_t reason = all->reason;
    /* A rank with host buffers forwards no proposals, so only some ranks might know of a fault. */
    if ((all->flags & PROPOSAL_HOST) != 0) {
        return on_host(reason_outranks(reason, REASON_HOST_MEMORY) ? reason : REASON_HOST_MEMORY);
    }
    fault_t fault = find_fault(all);
    if (fault != FAULT_NONE) {
        return (decision_t){.action = ACTION_REJECT, .fault = fault};
    }
    /* MPI forbids a receive that is longer than its block, but Open MPI allows it. */
    if (all->balance != 0 && reason_outranks(REASON_UNEQUAL_ENDS, reason)) {
        reason = REASON_UNEQUAL_ENDS;
    }
    if ((all->flags & PROPOSAL_MOVED) != 0 &&
        (reason == REASON_NONE || reasons[reason].severity == SCOPE_TEAM)) {
        return (decision_t){.action = ACTION_WIRE_UP};
    }
    return reason != REASON_NONE ? on_host(reason) : (decision_t){.action = ACTION_GPU};
}

/* Unless ranks take turns on the GPU, scratch costs no more launches than staging does. */
size_t least_through_scratch(const proposal_t *proposal, const settings_t *with)
{
    if ((proposal->flags & PROPOSAL_UNEXPORTABLE) == 0) {
        return 0;
    }
    return with->scratch_is_tuned || (proposal->flags & PROPOSAL_SLOW_SCRATCH) != 0
               ? with->scratch_min_bytes
               : MIN(with->scratch_min_bytes, LEAST_THROUGH_QUICK_SCRATCH);
}
