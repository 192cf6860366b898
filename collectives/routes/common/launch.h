/* The one kernel that runs a collective, or this rank's slice of it, over all members' buffers. */
#ifndef ONC_ROUTES_COMMON_LAUNCH_H
#define ONC_ROUTES_COMMON_LAUNCH_H

#include "collectives/routes/common/work.h"

/* The GPU's context is current. The flag is set when the results are there. */
CUresult work_launch(const work_t *work, uint64_t flag);

#endif
