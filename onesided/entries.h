/* The calls that read or write a window, or change its memory. */
#ifndef ONC_ONESIDED_ENTRIES_H
#define ONC_ONESIDED_ENTRIES_H

#include "compat/osc.h"

void entries_install(ompi_osc_base_module_t *module);

#endif
