/* A line on standard error when a collective begins, and one when it ends. */
#ifndef ONC_OBSERVE_LOG_H
#define ONC_OBSERVE_LOG_H

#include "collectives/observe/observe.h"
#include "collectives/observe/outcome.h"

/* Numbers the observation, so that the two lines of overlapping calls can be paired. */
void log_begin(int world_rank, observation_t *observation);
void log_end(int world_rank, const observation_t *observation, const outcome_t *outcome);

#endif
