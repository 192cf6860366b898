#include "collectives/agree/peers.h"

#include "collectives/call/settings.h"
#include "compat/modex.h"
#include "runtime/shm/segment.h"
#include "runtime/util/hash.h"
#include "runtime/util/help.h"

#include <stdlib.h>
#include <sys/param.h>

typedef struct {
    uint64_t fingerprint;
    int64_t priority; /* which decides the calls that reach us at all */
    uint64_t domain;  /* of its shared memory; 0 if it has no driver */
    uint64_t node;
    uint64_t has_driver;
} published_t;

static compat_modex_t modex = {.key = "ompi-nccl.settings", .bytes = sizeof(published_t)};

/* With vote_in_memory off, ranks that NCCL takes for different nodes act as if they were. */
static uint64_t with_host_id(uint64_t hash)
{
    const char *host_id = settings.vote_in_memory ? NULL : getenv("NCCL_HOSTID");
    return host_id != NULL ? hash_more(hash, host_id, strlen(host_id)) | 1 : hash;
}

static published_t own;

void peers_publish(void)
{
    enum {
        ABOVE_STOCK_MODULES = 79
    };
    bool has_driver = onc_driver_load();
    own = (published_t){settings_fingerprint(), MIN(settings.priority, ABOVE_STOCK_MODULES),
                        has_driver ? with_host_id(onc_segment_domain()) : 0,
                        with_host_id(hash_more(HASH_START, onc_hostname(), strlen(onc_hostname()))),
                        has_driver};
    compat_modex_publish(&modex, &own);
}

static const published_t *published_by(ompi_communicator_t *comm, int rank)
{
    return rank == ompi_comm_rank(comm)
               ? &own
               : compat_modex_look_up(&modex, ompi_group_get_proc_name(comm->c_local_group, rank));
}

static reason_t mismatch_of(const published_t *other)
{
    if (other == NULL || other->priority != own.priority) {
        return REASON_NO_PLUGIN;
    }
    return other->fingerprint != own.fingerprint ? REASON_SETTINGS_DIFFER : REASON_NONE;
}

reason_t peer_mismatch(ompi_communicator_t *comm, int rank)
{
    return mismatch_of(published_by(comm, rank));
}

bool peers_all_have_plugin(ompi_communicator_t *comm)
{
    bool all = true;
    for (int rank = 0; all && rank < ompi_comm_size(comm); rank++) {
        all = peer_mismatch(comm, rank) != REASON_NO_PLUGIN;
    }
    for (int rank = 0; all && rank < ompi_comm_remote_size(comm); rank++) {
        opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, rank);
        all = mismatch_of(compat_modex_look_up(&modex, name)) != REASON_NO_PLUGIN;
    }
    return all;
}

bool peer_has_driver(ompi_communicator_t *comm, int rank)
{
    const published_t *other = published_by(comm, rank);
    return mismatch_of(other) == REASON_NONE && other->has_driver != 0;
}

bool peer_shares_memory(ompi_communicator_t *comm, int rank)
{
    const published_t *other = published_by(comm, rank);
    return mismatch_of(other) == REASON_NONE && own.domain != 0 && other->domain == own.domain;
}

spread_t peers_spread(ompi_communicator_t *comm)
{
    enum {
        MOST_LOOKED_UP = 64
    };
    int size = ompi_comm_size(comm);
    int beside_first = 0;
    const published_t *first = published_by(comm, 0);
    for (int rank = 1; first != NULL && rank < MIN(size, MOST_LOOKED_UP); rank++) {
        const published_t *other = published_by(comm, rank);
        if (other == NULL) {
            break;
        }
        beside_first += other->node == first->node;
        if (beside_first > 0 && beside_first < rank) {
            break;
        }
    }
    return beside_first == size - 1 ? SPREAD_ONE_NODE
           : beside_first == 0      ? SPREAD_RANK_PER_NODE
                                    : SPREAD_RANKS_SHARE_NODES;
}

void peers_stop(void)
{
    compat_modex_forget(&modex);
}
