#include "collectives/agree/proposal.h"

#include <sys/param.h>

static void merge_range(range_t *into, range_t other)
{
    into->most = MAX(into->most, other.most);
    into->inverse_of_least = MAX(into->inverse_of_least, other.inverse_of_least);
}

void proposal_merge(proposal_t *into, const proposal_t *other)
{
    into->flags |= other->flags;
    if (reason_outranks(other->reason, into->reason) ||
        (other->reason == into->reason && other->reason_rank < into->reason_rank)) {
        into->reason = other->reason;
        into->reason_rank = other->reason_rank;
    }
    into->longest = MAX(into->longest, other->longest);
    into->age = MAX(into->age, other->age);
    merge_range(&into->signature, other->signature);
    merge_range(&into->bytes, other->bytes);
    merge_range(&into->resource_id, other->resource_id);
}
