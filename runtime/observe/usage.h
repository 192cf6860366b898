/* What this process holds right now. */
#ifndef ONC_RUNTIME_OBSERVE_USAGE_H
#define ONC_RUNTIME_OBSERVE_USAGE_H

#include "runtime/util/export.h"

#include <stdatomic.h>

typedef struct {
    atomic_ullong mapped_bytes; /* of other ranks' allocations */
    atomic_ullong device_bytes; /* our own scratch and tables */
    atomic_ullong pinned_bytes;
    atomic_ullong nccl_comms;
    atomic_ullong late_launches; /* a count; see transfer/claim.h */
} usage_t;

ONC_EXPORT extern usage_t onc_usage;

#endif
