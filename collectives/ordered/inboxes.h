/* Making, mapping and freeing the inboxes of a node's ranks. The GPU's context is current. */
#ifndef ONC_ORDERED_INBOXES_H
#define ONC_ORDERED_INBOXES_H

#include "collectives/ordered/state.h"

/* Collective, and all ranks get the same answer. */
bool inboxes_open(stream_comm_t *self, control_t *control, bool across_gpus);

/* When this rank's kernels have ended. Its own inbox is kept unless the others' have too. */
void inboxes_close(stream_comm_t *self, bool all_have_ended);

#endif
