/* The accelerator starts before a rank knows its place on the node. Open MPI opens the rcache
 * framework after that, for sessions too, and before any transport can start CUDA. */
#include "compat/transports.h"

#include "opal/mca/rcache/base/base.h"

static mca_base_framework_open_fn_t open_rcache;
static void (*pending_hook)(void);

static int run_hook_then_open(mca_base_open_flag_t flags)
{
    opal_rcache_base_framework.framework_open = open_rcache;
    pending_hook();
    return open_rcache(flags);
}

void compat_before_transports_start(void (*hook)(void))
{
    pending_hook = hook;
    if (opal_rcache_base_framework.framework_open != run_hook_then_open) {
        open_rcache = opal_rcache_base_framework.framework_open;
        opal_rcache_base_framework.framework_open = run_hook_then_open;
    }
}
