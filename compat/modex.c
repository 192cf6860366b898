#include "compat/modex.h"

#include "compat/version.h"

#include "ompi/proc/proc.h"
#include "opal/mca/pmix/base/base.h"
#include COMPAT_PMIX_HEADER

#include <stdlib.h>
#include <string.h>

#if OMPI_MAJOR_VERSION >= 5
#define PMIX_IS_UP PMIx_Initialized()
#define EVERYWHERE PMIX_GLOBAL
#define LOOK_UP_AT_HAND OPAL_MODEX_RECV_STRING_IMMEDIATE
#else
#define PMIX_IS_UP (opal_pmix.put != NULL)
#define EVERYWHERE OPAL_PMIX_GLOBAL
#define LOOK_UP_AT_HAND OPAL_MODEX_RECV_STRING
#endif

void compat_modex_publish(const char *key, const void *value, size_t bytes)
{
    int result = 0;
    if (PMIX_IS_UP) {
        OPAL_MODEX_SEND_STRING(result, EVERYWHERE, (char *)key, value, bytes);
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

bool compat_modex_look_up(const char *key, opal_process_name_t name, void *value, size_t bytes)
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
    bool found = result == 0 && published != NULL && length == bytes;
    if (found) {
        memcpy(value, published, bytes);
    }
    free(published);
    return found;
}
