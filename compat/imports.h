/* The symbols of libmpi, and of pml/ob1 where that is a file of its own. */
#ifndef ONC_COMPAT_IMPORTS_H
#define ONC_COMPAT_IMPORTS_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Makes their calls of the named function go to `target`, by changing their global offset tables.
 * A call that was bound when the library was linked is not affected.
 */
void compat_redirect_import(const char *name, void *target);

/* NULL if neither exports it. */
void *compat_find_export(const char *name);

/* In a redirected function: whether an argument points to a local variable of the caller. */
static inline bool compat_is_callers_variable(const void *address)
{
    const uintptr_t nearby_bytes = 16 << 10;
    return (uintptr_t)address - (uintptr_t)__builtin_frame_address(0) < nearby_bytes;
}

#endif
