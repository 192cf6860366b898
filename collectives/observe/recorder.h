/* Writes this rank's totals per call site into report_dir, and every call into trace_dir. */
#ifndef ONC_OBSERVE_RECORDER_H
#define ONC_OBSERVE_RECORDER_H

#include "collectives/observe/observe.h"
#include "collectives/observe/outcome.h"

#include <stdbool.h>

/* Whether there is anything to record. */
bool recorder_start(int world_rank);
void recorder_stop(void);

/* Also sets begin_ns, so that finding the call site is not counted as part of the call. */
void recorder_begin(observation_t *observation);
void recorder_end(const observation_t *observation, const outcome_t *outcome);

#endif
