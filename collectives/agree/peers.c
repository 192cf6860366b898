#include "collectives/agree/peers.h"

#include "collectives/call/settings.h"
#include "compat/modex.h"
#include "runtime/shm/segment.h"
#include "runtime/util/hash.h"
#include "runtime/util/lock.h"

#include "opal/class/opal_hash_table.h"

#include <stdlib.h>
#include <sys/param.h>

static const char key[] = "ompi-nccl.settings";

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_PEERS);
static opal_hash_table_t *known; /* from process names to their facts */

typedef struct {
    uint64_t fingerprint;
    int64_t priority; /* which decides the calls that reach us at all */
    uint64_t domain;  /* of its shared memory; 0 if it has no driver */
    uint64_t has_driver;
} published_t;

/* What is known of a process: its mismatch, a reason_t, with these bits. */
enum {
    HAS_DRIVER = 1 << 8,
    SHARES_MEMORY = 1 << 9
};

/* With vote_in_memory off, ranks that NCCL takes for different nodes act as if they were. */
static uint64_t own_domain(void)
{
    const char *host_id = settings.vote_in_memory ? NULL : getenv("NCCL_HOSTID");
    uint64_t domain = onc_segment_domain();
    return host_id != NULL ? hash_more(domain, host_id, strlen(host_id)) | 1 : domain;
}

static published_t own;

void peers_publish(void)
{
    enum {
        ABOVE_STOCK_MODULES = 79
    };
    bool has_driver = onc_driver_load();
    own = (published_t){settings_fingerprint(), MIN(settings.priority, ABOVE_STOCK_MODULES),
                        has_driver ? own_domain() : 0, has_driver};
    compat_modex_publish(key, &own, sizeof own);
}

static uintptr_t facts_from(const published_t *other)
{
    if (other->priority != own.priority) {
        return REASON_NO_PLUGIN;
    }
    if (other->fingerprint != own.fingerprint) {
        return REASON_SETTINGS_DIFFER;
    }
    return (other->has_driver != 0 ? HAS_DRIVER : 0) |
           (own.domain != 0 && other->domain == own.domain ? SHARES_MEMORY : 0);
}

static bool recall(uint64_t id, uintptr_t *facts)
{
    void *value = NULL;
    onc_lock(&lock);
    bool found =
        known != NULL && opal_hash_table_get_value_uint64(known, id, &value) == OPAL_SUCCESS;
    onc_unlock(&lock);
    *facts = (uintptr_t)value;
    return found;
}

static void remember(uint64_t id, uintptr_t facts)
{
    enum {
        FIRST_CAPACITY = 64
    };
    onc_lock(&lock);
    if (known == NULL && (known = OBJ_NEW(opal_hash_table_t)) != NULL) {
        opal_hash_table_init(known, FIRST_CAPACITY);
    }
    if (known != NULL) {
        opal_hash_table_set_value_uint64(known, id, (void *)facts);
    }
    onc_unlock(&lock);
}

static uintptr_t facts_of(ompi_communicator_t *comm, int rank)
{
    if (rank == ompi_comm_rank(comm)) {
        return facts_from(&own);
    }
    opal_process_name_t name = ompi_group_get_proc_name(comm->c_local_group, rank);
    uint64_t id = (uint64_t)name.jobid << 32 | name.vpid;
    uintptr_t facts = 0;
    if (!recall(id, &facts)) {
        published_t other;
        facts = compat_modex_look_up(key, name, &other, sizeof other) ? facts_from(&other)
                                                                      : REASON_NO_PLUGIN;
        remember(id, facts);
    }
    return facts;
}

reason_t peer_mismatch(ompi_communicator_t *comm, int rank)
{
    return (reason_t)(facts_of(comm, rank) % HAS_DRIVER);
}

bool peer_has_driver(ompi_communicator_t *comm, int rank)
{
    return (facts_of(comm, rank) & HAS_DRIVER) != 0;
}

bool peer_shares_memory(ompi_communicator_t *comm, int rank)
{
    return (facts_of(comm, rank) & SHARES_MEMORY) != 0;
}

void peers_stop(void)
{
    if (known != NULL) {
        OBJ_RELEASE(known);
        known = NULL;
    }
}
