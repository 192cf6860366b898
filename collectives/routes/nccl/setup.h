/* The steps that come before a first launch. If one leader cannot do them, all ranks stage. */
#ifndef ONC_ROUTES_NCCL_SETUP_H
#define ONC_ROUTES_NCCL_SETUP_H

#include "collectives/routes/nccl/state.h"

next_t nccl_map(nccl_t *self);
next_t nccl_allocate(nccl_t *self);
next_t nccl_await_idle(nccl_t *self);
next_t nccl_agree_on_idle(nccl_t *self);
next_t nccl_share_id(nccl_t *self);
next_t nccl_start(nccl_t *self);
next_t nccl_connect(nccl_t *self);
next_t nccl_rehearse(nccl_t *self);

#endif
