#include "collectives/routes/nccl/bootstrap.h"

#include "collectives/call/messages.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/topology/nvml.h"
#include "runtime/util/clock.h"

#include <stdlib.h>

static const uint64_t agreement_interval = 2 * MILLISECOND;

void nccl_test_peer_access(collective_t *coll)
{
    const cards_t *others = &coll->channel->team.other_cards;
    for (int i = 0; i < others->count; i++) {
        peer_t *peer = onc_segment_attach(&others->segments[i]);
        if (peer != NULL &&
            onc_peer_access_check(coll->start.gpu, peer, &others->uuids[i]) == ONC_ERROR_GARBLED) {
            coll->start.own.flags |= PROPOSAL_GARBLED_P2P;
            return;
        }
    }
}

/*
 * NCCL takes a GPU that a device cgroup hides, as Slurm's --gpus-per-task does, for
 * one that CUDA_VISIBLE_DEVICES leaves out, chooses peer access, and then fails to map its memory
 * (p2pCanConnect in NCCL 2.28). Without peer access and NVLink's multicast it goes through shared
 * host memory. The user's own settings are kept. NCCL reads them only for a process's first
 * communicator.
 */
static void restrict_p2p(const onc_gpu_t *gpu, const cards_t *others, bool garbled)
{
    if (getenv("NCCL_P2P_DISABLE") == NULL && getenv("NCCL_P2P_LEVEL") == NULL &&
        (garbled || onc_nvml_hides_any(&gpu->uuid, others->uuids, others->count))) {
        log_detail("%s, so NCCL_P2P_DISABLE is set",
                   garbled ? "peer access garbles data" : "a cgroup hides other ranks' GPUs");
        setenv("NCCL_P2P_DISABLE", "1", false);
        setenv("NCCL_NVLS_ENABLE", "0", false);
    }
}

static void merge_ids(const exchange_t *exchange, void *records)
{
    unsigned char *bytes = records;
    for (size_t i = 0; i < (size_t)exchange->peers * sizeof(ncclUniqueId); i++) {
        bytes[i % sizeof(ncclUniqueId)] |= bytes[sizeof(ncclUniqueId) + i];
    }
}

/* Rank 0 makes the id. The others give zeros, and so does rank 0 if it cannot. */
status_t nccl_exchange_id(collective_t *coll, bool begin)
{
    exchange_t *exchange = &coll->channel->agreement.exchange;
    ncclUniqueId id = {0};
    if (begin && ompi_comm_rank(coll->call.comm) == 0) {
        ONC_IN_CONTEXT(coll->start.gpu);
        ncclResult_t result = onc_nccl.ncclGetUniqueId(&id);
        if (result != ncclSuccess) {
            id = (ncclUniqueId){0};
            collective_decline(coll, REASON_NCCL_FAILED, "ncclGetUniqueId",
                               onc_nccl.ncclGetErrorString(result));
        }
    }
    return collective_exchange(coll, !begin || exchange_begin(exchange, &id, sizeof id, merge_ids));
}

nccl_comm_t *nccl_join(collective_t *coll, bool cached)
{
    static const ncclUniqueId none;
    const team_t *team = &coll->channel->team;
    const ncclUniqueId *id = exchange_merged(&coll->channel->agreement.exchange);
    if (memcmp(id, &none, sizeof none) == 0) {
        return NULL;
    }
    restrict_p2p(coll->start.gpu, &team->other_cards,
                 (coll->start.all.flags & PROPOSAL_GARBLED_P2P) != 0);
    nccl_comm_t *comm = nccl_comm_start(team, coll->start.gpu, id, cached);
    if (comm == NULL) {
        collective_decline(coll, REASON_NCCL_FAILED, "pthread_create", "out of resources");
    }
    return comm;
}

/* Ranks keep agreeing while they wait, because NCCL waits for good if it has failed on another. */
status_t nccl_await_jobs(collective_t *coll, nccl_comm_t *comm, job_wait_t *wait, reason_t reason,
                         const char *doing)
{
    bool begin = !wait->agreeing;
    if (begin) {
        bool running = comm != NULL && nccl_comm_has_job(comm);
        if (running && clock_now() < wait->next_agreement) {
            return STATUS_AGAIN;
        }
        if (!running && comm != NULL && comm->was_busy) {
            collective_decline(coll, REASON_GPU_BUSY, NULL, NULL);
        } else if (!running && comm != NULL && comm->result != ncclSuccess) {
            collective_decline(coll, reason, doing, onc_nccl.ncclGetErrorString(comm->result));
        }
        coll->start.own.flags &= ~(uint64_t)PROPOSAL_PENDING;
        coll->start.own.flags |= running ? PROPOSAL_PENDING : 0;
    }
    status_t status = collective_agree_to_continue(coll, begin);
    wait->agreeing = status == STATUS_AGAIN;
    if (status != STATUS_DONE) {
        return status;
    }
    wait->next_agreement = clock_now() + agreement_interval;
    bool pending = (agreement_result(&coll->channel->agreement)->flags & PROPOSAL_PENDING) != 0;
    return pending ? STATUS_AGAIN : STATUS_DONE;
}
