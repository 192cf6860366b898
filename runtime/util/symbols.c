#include "runtime/util/symbols.h"

#include <dlfcn.h>
#include <string.h>

const char *onc_symbols_load(const char *library, const char *const *names, size_t count,
                             void *table)
{
    /* Never closed: the application's own threads and exit handlers may be inside it. */
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (handle == NULL) {
        return strdup(dlerror());
    }
    for (size_t i = 0; i < count; i++) {
        void *symbol = dlsym(handle, names[i]);
        if (symbol == NULL) {
            return strdup(dlerror());
        }
        memcpy((char *)table + i * sizeof symbol, &symbol, sizeof symbol);
    }
    return NULL;
}
