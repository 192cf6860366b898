#include "collectives/agree/peers.h"

#include "collectives/call/settings.h"
#include "compat/modex.h"
#include "runtime/util/lock.h"

#include "opal/class/opal_hash_table.h"

#include <sys/param.h>

static const char key[] = "ompi-nccl.settings";

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_PEERS);
static opal_hash_table_t *known; /* from process names to reasons */

typedef struct {
    uint64_t fingerprint;
    int64_t priority; /* which decides the calls that reach us at all */
} record_t;

static record_t own_record(void)
{
    enum {
        ABOVE_STOCK_MODULES = 79
    };
    return (record_t){settings_fingerprint(), MIN(settings.priority, ABOVE_STOCK_MODULES)};
}

void peers_publish(void)
{
    record_t own = own_record();
    compat_modex_publish(key, &own, sizeof own);
}

static reason_t look_up(opal_process_name_t name)
{
    record_t own = own_record();
    record_t other;
    if (!compat_modex_look_up(key, name, &other, sizeof other) || other.priority != own.priority) {
        return REASON_NO_PLUGIN;
    }
    return other.fingerprint == own.fingerprint ? REASON_NONE : REASON_SETTINGS_DIFFER;
}

static bool recall(uint64_t id, reason_t *reason)
{
    void *value = NULL;
    onc_lock(&lock);
    bool found =
        known != NULL && opal_hash_table_get_value_uint64(known, id, &value) == OPAL_SUCCESS;
    onc_unlock(&lock);
    *reason = (reason_t)(uintptr_t)value;
    return found;
}

static void remember(uint64_t id, reason_t reason)
{
    enum {
        FIRST_CAPACITY = 64
    };
    onc_lock(&lock);
    if (known == NULL && (known = OBJ_NEW(opal_hash_table_t)) != NULL) {
        opal_hash_table_init(known, FIRST_CAPACITY);
    }
    if (known != NULL) {
        opal_hash_table_set_value_uint64(known, id, (void *)(uintptr_t)reason);
    }
    onc_unlock(&lock);
}

reason_t peer_mismatch(ompi_communicator_t *comm, int rank)
{
    opal_process_name_t name = ompi_group_get_proc_name(comm->c_local_group, rank);
    uint64_t id = (uint64_t)name.jobid << 32 | name.vpid;
    reason_t reason = REASON_NONE;
    if (rank != ompi_comm_rank(comm) && !recall(id, &reason)) {
        reason = look_up(name);
        remember(id, reason);
    }
    return reason;
}

void peers_stop(void)
{
    if (known != NULL) {
        OBJ_RELEASE(known);
        known = NULL;
    }
}
