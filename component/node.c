#include "component/node.h"

#include "component/settings.h"
#include "runtime/util/help.h"

#include "opal_config.h"

#include "opal/util/proc.h"

#include <stdio.h>

static int sessions_started;

void onc_node_begin_session(void)
{
    sessions_started++;
}

onc_rendezvous_t onc_node_rendezvous(const char *name)
{
    /* Open MPI wrongly reports one local peer for a process that was started without mpirun. */
    uint32_t ranks = opal_process_info.num_procs > 1 ? opal_process_info.num_local_peers + 1 : 1;
    onc_rendezvous_t rendezvous = {.rank = opal_process_info.my_local_rank,
                                   .ranks = (int)ranks,
                                   .timeout_ms = 1000 * onc_accelerator_settings.startup_wait};
    if (opal_process_info.job_session_dir != NULL) {
        (void)snprintf(rendezvous.path, sizeof rendezvous.path, "%s/ompi-nccl-%s.%s.%d",
                       opal_process_info.job_session_dir, name, onc_hostname(), sessions_started);
    }
    return rendezvous;
}
