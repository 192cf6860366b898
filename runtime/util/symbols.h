/* Loads a library into a table of function pointers. */
#ifndef ONC_RUNTIME_UTIL_SYMBOLS_H
#define ONC_RUNTIME_UTIL_SYMBOLS_H

#include <stddef.h>

/* Expands a name before quoting it, which picks the versioned symbol that its header means. */
#define ONC_QUOTE(name) #name
#define ONC_SYMBOL_NAME(name) ONC_QUOTE(name),

/* Returns NULL, or a copy of the dynamic loader's complaint. */
const char *onc_symbols_load(const char *library, const char *const *names, size_t count,
                             void *table);

#endif
