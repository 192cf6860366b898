/* How a team starts an NCCL communicator, for the NCCL route and for stream order. */
#ifndef ONC_ROUTES_NCCL_BOOTSTRAP_H
#define ONC_ROUTES_NCCL_BOOTSTRAP_H

#include "collectives/routes/collective.h"
#include "collectives/routes/nccl/communicators.h"

/* NCCL trusts peer access, so each leader tests it, while idle, and adds that to its proposal. */
void nccl_test_peer_access(collective_t *coll);

/* After an agreement on that proposal, all ranks get rank 0's id. Call it until it is done. */
status_t nccl_exchange_id(collective_t *coll, bool begin);

/* Then each leader calls nccl_comm_start by this. If it gives NULL, some rank has declined. */
nccl_comm_t *nccl_join(collective_t *coll, bool cached);

/* Starts out zeroed. */
typedef struct {
    bool agreeing;           /* on how the leaders' jobs stand */
    uint64_t next_agreement; /* when to do so again */
} job_wait_t;

/* Done when all leaders' jobs have succeeded, and declined once any fails. `comm` may be NULL. */
status_t nccl_await_jobs(collective_t *coll, nccl_comm_t *comm, job_wait_t *wait, reason_t reason,
                         const char *doing);

/* rehearsal.c */
bool nccl_rehearsal_fits(const team_t *team);

/* Starts the communicator's job, which sets its result. `scratch` is SCRATCH_PARTIALS. */
void nccl_rehearsal_start(nccl_comm_t *comm, ncclComm_t handle, uint64_t scratch);

#endif
