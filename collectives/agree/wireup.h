/*
 * In wire-up, ranks tell each other which GPU they use and where their shared memory is. A channel
 * does it for its first call on device buffers, and again after a rank has moved to another GPU.
 */
#ifndef ONC_AGREE_WIREUP_H
#define ONC_AGREE_WIREUP_H

#include "collectives/agree/channel.h"

/* Forgets the old team and starts the channel's exchange. False if out of memory. */
bool wireup_begin(channel_t *channel, onc_gpu_t *gpu);

/* After the exchange, builds the team and attaches its control block. False if out of memory. */
bool wireup_finish(channel_t *channel, onc_gpu_t *gpu);

/* Follows wireup_finish. Shared-memory agreement is attached if it is wanted and possible. */
void wireup_attach_agreement(channel_t *channel, bool wanted);

#endif
