/* The work of one captured stream, which graphs share. Callers hold the lock. */
#ifndef ONC_SIM_CUDA_RECORDING_H
#define ONC_SIM_CUDA_RECORDING_H

#include "tests/sim/cuda/queue.h"

typedef struct recording recording_t;

recording_t *sim_recording_new(void);
void sim_recording_add(recording_t *recording, const work_t *work);
recording_t *sim_recording_retain(recording_t *recording);

/* Takes NULL too. The last release frees the tasks, as work of no stream. */
void sim_recording_release(recording_t *recording);

void sim_recording_replay(recording_t *recording, stream_t stream);

#endif
