/* How much the runtime may hold. A plug-in passes these to onc_runtime_start. */
#ifndef ONC_RUNTIME_UTIL_LIMITS_H
#define ONC_RUNTIME_UTIL_LIMITS_H

#include "runtime/util/export.h"

#include <stddef.h>

typedef struct {
    size_t scratch_bytes; /* of device scratch, for each GPU */
    size_t mapped_bytes;  /* of other processes' allocations, kept mapped between uses */
    size_t pinned_bytes;  /* of pinned host memory, kept between uses */
} onc_limits_t;

ONC_EXPORT extern onc_limits_t onc_limits;

#endif
