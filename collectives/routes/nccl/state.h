/* The NCCL route's states, and what its steps share. nccl.c has the table of transitions. */
#ifndef ONC_ROUTES_NCCL_STATE_H
#define ONC_ROUTES_NCCL_STATE_H

#include "collectives/routes/common/group.h"
#include "collectives/routes/machine.h"
#include "collectives/routes/nccl/bootstrap.h"
#include "collectives/routes/nccl/program.h"

typedef enum {
    NCCL_MAP,
    NCCL_SCOUT,
    NCCL_ALLOCATE,
    NCCL_AWAIT_IDLE,
    NCCL_AGREE_ON_IDLE,
    NCCL_SHARE_ID,
    NCCL_START,
    NCCL_CONNECT,
    NCCL_REHEARSE,
    NCCL_FILL,
    NCCL_ARRIVE,
    NCCL_CLAIM,
    NCCL_AWAIT_ENQUEUE,
    NCCL_SOUND_OFF,
    NCCL_AWAIT_KERNELS,
    NCCL_CONFIRM,
    NCCL_DRAIN,
    NCCL_CANCEL,
    NCCL_QUIESCE
} nccl_state_t;

/* Bits of the channel's route_memory. All ranks set them together. */
enum {
    NCCL_HAS_PARTIALS = 1 << 0,
    NCCL_CANNOT_START = 1 << 1
};

typedef struct {
    machine_t machine;
    group_t group;
    program_t program;
    nccl_comm_t *comm; /* on a leader that holds the launch lock */
    bool mapped;
    bool is_counted; /* among the requests that cuda/hooks.h knows of */
    job_wait_t jobs;
} nccl_t;

/* scout.c */
next_t nccl_scout(nccl_t *self);

/* setup.c */

bool nccl_could_meet_another(const collective_t *coll);
next_t nccl_map(nccl_t *self);
next_t nccl_allocate(nccl_t *self);
next_t nccl_await_idle(nccl_t *self);
next_t nccl_agree_on_idle(nccl_t *self);
next_t nccl_share_id(nccl_t *self);
next_t nccl_start(nccl_t *self);
next_t nccl_connect(nccl_t *self);
next_t nccl_rehearse(nccl_t *self);

#endif
