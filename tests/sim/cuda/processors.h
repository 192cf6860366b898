/* Under MPS, the processes of a job share the multiprocessors of a card. */
#ifndef ONC_SIM_CUDA_PROCESSORS_H
#define ONC_SIM_CUDA_PROCESSORS_H

#include "tests/sim/cuda/queue.h"

/* Runs the work's task, once no kernel holds the multiprocessors that it needs. */
CUresult sim_processors_run(const work_t *work);

#endif
