#include "collectives/core/ballot.h"

#include <sys/param.h>

static void merge_range(range_t *into, range_t other)
{
    into->most = MAX(into->most, other.most);
    into->inverse_of_least = MAX(into->inverse_of_least, other.inverse_of_least);
}

void ballot_merge(ballot_t *into, const ballot_t *other)
{
    into->flags |= other->flags;
    if (other->reason > into->reason ||
        (other->reason == into->reason && other->objector < into->objector)) {
        into->reason = other->reason;
        into->objector = other->objector;
    }
    into->longest = MAX(into->longest, other->longest);
    into->age = MAX(into->age, other->age);
    merge_range(&into->signature, other->signature);
    merge_range(&into->bytes, other->bytes);
    merge_range(&into->settings, other->settings);
    merge_range(&into->nccl_id, other->nccl_id);
}
