#include "compat/modex.h"

#include "compat/version.h"
#include "runtime/util/lock.h"

#include "ompi/proc/proc.h"
#include "opal/class/opal_hash_table.h"
#include "opal/mca/pmix/base/base.h"
#include COMPAT_PMIX_HEADER

#include <stdlib.h>

#if OMPI_MAJOR_VERSION >= 5
#define PMIX_IS_UP PMIx_Initialized()
#define EVERYWHERE PMIX_GLOBAL
#define LOOK_UP_AT_HAND OPAL_MODEX_RECV_STRING_IMMEDIATE
#else
#define PMIX_IS_UP (opal_pmix.put != NULL)
#define EVERYWHERE OPAL_PMIX_GLOBAL
#define LOOK_UP_AT_HAND OPAL_MODEX_RECV_STRING
#endif

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_MODEX);

void compat_modex_publish(const compat_modex_t *modex, const void *value)
{
    int result = 0;
    if (PMIX_IS_UP) {
        OPAL_MODEX_SEND_STRING(result, EVERYWHERE, (char *)modex->key, value, modex->bytes);
    }
    (void)result;
}

/* Whether this node's PMIx server is sure to have all that the process has published. */
static bool is_at_hand(opal_process_name_t name)
{
    const opal_proc_t *process = ompi_proc_lookup(name);
    return !opal_pmix_base_async_modex && name.jobid == OPAL_PROC_MY_NAME.jobid &&
           process != NULL && OPAL_PROC_ON_LOCAL_NODE(process->proc_flags);
}

static void *fetch(const char *key, opal_process_name_t name, size_t bytes)
{
    uint8_t *published = NULL;
    size_t length = 0;
    int result = 0;
    /* Otherwise PMIx waits two seconds for a key that is missing. */
    if (is_at_hand(name)) {
        LOOK_UP_AT_HAND(result, key, &name, &published, &length);
    } else {
        OPAL_MODEX_RECV_STRING(result, key, &name, &published, &length);
    }
    if (result != 0 || length != bytes) {
        free(published);
        return NULL;
    }
    return published;
}

const void *compat_modex_look_up(compat_modex_t *modex, opal_process_name_t name)
{
    enum {
        FIRST_CAPACITY = 64
    };
    uint64_t id = (uint64_t)name.jobid << 32 | name.vpid;
    void *value = NULL;
    ONC_LOCKED(&lock);
    if (modex->known == NULL) {
        modex->known = OBJ_NEW(opal_hash_table_t);
        opal_hash_table_init(modex->known, FIRST_CAPACITY);
    }
    if (opal_hash_table_get_value_uint64(modex->known, id, &value) != OPAL_SUCCESS) {
        value = fetch(modex->key, name, modex->bytes);
        opal_hash_table_set_value_uint64(modex->known, id, value);
    }
    return value;
}

void compat_modex_forget(compat_modex_t *modex)
{
    uint64_t id = 0;
    void *value = NULL;
    if (modex->known != NULL) {
        OPAL_HASH_TABLE_FOREACH(id, uint64, value, modex->known)
        {
            free(value);
        }
        OBJ_RELEASE(modex->known);
        modex->known = NULL;
    }
}
