/* How much the runtime may hold. A plug-in passes these to onc_runtime_start. */
#ifndef ONC_RUNTIME_UTIL_LIMITS_H
#define ONC_RUNTIME_UTIL_LIMITS_H

#include "runtime/util/export.h"

#include <stddef.h>

enum {
    /* Roughly what data achieves through the host. It says how long the GPU is worth waiting for.
     */
    HOST_BYTES_PER_NANOSECOND = 8
};

typedef struct {
    size_t scratch_bytes; /* of device scratch, for each GPU */
    size_t pinned_bytes;  /* of pinned host memory, kept between uses */
} onc_limits_t;

ONC_EXPORT extern onc_limits_t onc_limits;

#endif
