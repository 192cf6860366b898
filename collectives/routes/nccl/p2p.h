/* Keeps NCCL from using peer access where that would fail or garble data. */
#ifndef ONC_ROUTES_NCCL_P2P_H
#define ONC_ROUTES_NCCL_P2P_H

#include "collectives/agree/place.h"

/* Tests this GPU's access to the others, as NCCL does not. The context must be idle. */
bool nccl_p2p_is_garbled(onc_gpu_t *gpu, const cards_t *others);

/*
 * Before a communicator is started; `garbled` is what any of its ranks has found. NCCL reads its
 * settings only for a process's first.
 */
void nccl_p2p_restrict(const onc_gpu_t *gpu, const cards_t *others, bool garbled);

#endif
