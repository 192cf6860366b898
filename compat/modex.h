/* Small values that processes publish to one another through PMIx while Open MPI starts. */
#ifndef ONC_COMPAT_MODEX_H
#define ONC_COMPAT_MODEX_H

#include "ompi_config.h"

#include "opal/util/proc.h"

/* It does nothing in a program that has no PMIx, such as ompi_info. */
void compat_modex_publish(const char *key, const void *value, size_t bytes);

/* False unless that process has published a value of this size. */
bool compat_modex_look_up(const char *key, opal_process_name_t name, void *value, size_t bytes);

#endif
