/* The symbols of libmpi, and of pml/ob1 and osc/ucx where those are files of their own. */
#ifndef ONC_COMPAT_IMPORTS_H
#define ONC_COMPAT_IMPORTS_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Makes their calls of the named function go to `target`, by changing their global offset tables.
 * False if a table cannot be written, or if none has the function because the call was bound when
 * its library was linked. A message then says that `loss` follows.
 */
bool compat_redirect_import(const char *name, void *target, const char *loss);
void compat_restore_import(const char *name, void *original);

/* Whether a table has the function. Linking with -Bsymbolic binds a library's calls of its own. */
bool compat_can_redirect(const char *name);

/* NULL if none of those libraries exports it. */
void *compat_find_export(const char *name);

/* In a redirected function: whether an argument points to a local variable of the caller. */
static inline bool compat_is_callers_variable(const void *address)
{
    const uintptr_t nearby_bytes = 16 << 10;
    return (uintptr_t)address - (uintptr_t)__builtin_frame_address(0) < nearby_bytes;
}

#endif
