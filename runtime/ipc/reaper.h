/* Unmaps what peers have freed, even while the application makes no MPI calls. */
#ifndef ONC_RUNTIME_IPC_REAPER_H
#define ONC_RUNTIME_IPC_REAPER_H

#include "runtime/util/export.h"

#include <stdbool.h>

/* Call it once this process has a segment. False if the background thread cannot start. */
ONC_EXPORT bool onc_reaper_start(void);

void reaper_stop(void);

#endif
