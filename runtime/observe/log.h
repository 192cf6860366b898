/* A line on standard error when a call begins, and one when it ends. */
#ifndef ONC_RUNTIME_OBSERVE_LOG_H
#define ONC_RUNTIME_OBSERVE_LOG_H

#include "runtime/observe/observation.h"

/* Numbers the observation, so that the two lines of overlapping calls can be paired. */
void log_begin(int world_rank, observation_t *observation);
void log_end(const onc_vocabulary_t *vocabulary, int world_rank, const observation_t *observation,
             const onc_outcome_t *outcome);

#endif
