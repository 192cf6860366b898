/* Open MPI's loader accepts any 5.x component, although its structs change between releases. */
#ifndef ONC_RUNTIME_UTIL_ABI_H
#define ONC_RUNTIME_UTIL_ABI_H

#include "runtime/util/export.h"

#include <stdbool.h>

/* Whether this process runs the Open MPI that we were built for. Says so once if not. */
ONC_EXPORT bool onc_abi_matches(void);

#endif
