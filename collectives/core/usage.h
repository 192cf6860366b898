/* What this process holds right now. */
#ifndef ONC_CORE_USAGE_H
#define ONC_CORE_USAGE_H

#include <stdatomic.h>

typedef struct {
    atomic_ullong mapped_bytes; /* of other ranks' allocations */
    atomic_ullong device_bytes; /* our own scratch and tables */
    atomic_ullong pinned_bytes;
    atomic_ullong nccl_comms;
} usage_t;

extern usage_t usage;

#endif
