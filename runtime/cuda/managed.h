/* Where the pages of managed memory are. */
#ifndef ONC_RUNTIME_CUDA_MANAGED_H
#define ONC_RUNTIME_CUDA_MANAGED_H

#include "runtime/util/export.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Whether all of a range of up to 1 MiB is on the host now. The CPU then copies it at once. A
 * driver's copy would take ten microseconds and could draw the pages to the GPU, from where the
 * program's next access would have to fetch them again.
 */
ONC_EXPORT bool onc_managed_is_on_host(uintptr_t address, size_t bytes);

#endif
