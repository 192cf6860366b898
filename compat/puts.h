/* Keeps a message over btl/tcp within its receive. docs/compat.md lists what this touches. */
#ifndef ONC_COMPAT_PUTS_H
#define ONC_COMPAT_PUTS_H

#include "compat/version.h"

#include <stdbool.h>

#if COMPAT_HAS_ACCELERATOR

/* For pml/ob1. True if no transport to another node can then write past the end of a receive. */
bool compat_guard_puts(void);

#else

static inline bool compat_guard_puts(void)
{
    return false;
}

#endif

#endif
