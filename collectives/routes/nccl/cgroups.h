/* Lets NCCL work where a device cgroup hides the node's other GPUs, as Slurm's --gpus-per-task
 * does. */
#ifndef ONC_ROUTES_NCCL_CGROUPS_H
#define ONC_ROUTES_NCCL_CGROUPS_H

#include "collectives/agree/place.h"

/* Before a communicator is started. NCCL reads its settings only for a process's first. */
void nccl_allow_for_cgroups(const onc_gpu_t *gpu, const cards_t *others);

#endif
