/* Fills in the descriptors of this rank's buffers. */
#ifndef ONC_ROUTES_COMMON_DESCRIBE_H
#define ONC_ROUTES_COMMON_DESCRIBE_H

#include "collectives/routes/common/group_state.h"

/* What cannot be described or exported becomes a reason in this rank's proposal. */
void describe_buffers(group_t *group);

#endif
