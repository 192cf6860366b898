/* Small values that processes publish to one another through PMIx while Open MPI starts. */
#ifndef ONC_COMPAT_MODEX_H
#define ONC_COMPAT_MODEX_H

#include "ompi_config.h"

#include "opal/util/proc.h"

/* Define it statically, and give only `key` and `bytes`. */
typedef struct {
    const char *key;
    size_t bytes;
    struct opal_hash_table_t *known; /* by process, since a look-up takes microseconds */
} compat_modex_t;

/* It does nothing in a program that has no PMIx, such as ompi_info. */
void compat_modex_publish(const compat_modex_t *modex, const void *value);

/* NULL unless that process has published a value. It lasts until compat_modex_forget. */
const void *compat_modex_look_up(compat_modex_t *modex, opal_process_name_t name);
void compat_modex_forget(compat_modex_t *modex);

#endif
