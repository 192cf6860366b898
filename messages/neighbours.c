#include "messages/neighbours.h"

#include "compat/modex.h"
#include "runtime/ipc/reaper.h"

#include "ompi/proc/proc.h"

static compat_modex_t modex = {.key = MESSAGES_PROTOCOL, .bytes = sizeof(bool)};
static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_NEIGHBOURS);
static neighbour_t *_Atomic all; /* grows under the lock, is read without it */

void neighbours_announce(void)
{
    compat_modex_publish(&modex, &(bool){true});
}

static neighbour_t *find(compat_link_t link)
{
    neighbour_t *neighbour = all;
    while (neighbour != NULL &&
           (neighbour->link.endpoint != link.endpoint || neighbour->link.btl != link.btl)) {
        neighbour = neighbour->next;
    }
    return neighbour;
}

neighbour_t *neighbour_of(compat_link_t link, const ompi_proc_t *process)
{
    neighbour_t *neighbour = find(link);
    if (neighbour != NULL) {
        return neighbour;
    }
    bool is_self = process == ompi_proc_local();
    bool has_plugin = process == NULL || is_self ||
                      compat_modex_look_up(&modex, process->super.proc_name) != NULL;
    ONC_LOCKED(&lock);
    neighbour = find(link);
    if (neighbour == NULL) {
        neighbour = allocate_or_abort(sizeof *neighbour);
        *neighbour =
            (neighbour_t){.next = all, .link = link, .has_plugin = has_plugin, .is_self = is_self};
        all = neighbour;
    }
    return neighbour;
}

static CUuuid gpu_without_mps(void)
{
    onc_gpu_t *gpu = NULL;
    bool found = onc_driver_started() && onc_gpu_current(&gpu) == CUDA_SUCCESS;
    return found && !gpu->under_mps ? gpu->uuid : (CUuuid){{0}};
}

bool neighbour_greet(neighbour_t *neighbour)
{
    if (neighbour->greeted) {
        return true;
    }
    if (onc_segment_own() == NULL || (!neighbour->is_self && !onc_reaper_start())) {
        return false;
    }
    if (neighbour->is_self) {
        neighbour->peer = onc_segment_own();
    } else {
        hello_t hello = {.kind = PACKET_HELLO, .gpu = gpu_without_mps()};
        onc_segment_name(&hello.segment);
        compat_notify(neighbour->link, &hello, sizeof hello);
    }
    neighbour->greeted = true;
    return true;
}

void neighbour_greeted(neighbour_t *neighbour, const hello_t *hello)
{
    const CUuuid none = {{0}};
    const CUuuid own = gpu_without_mps();
    neighbour->takes_turns =
        memcmp(&own, &none, sizeof own) != 0 && memcmp(&own, &hello->gpu, sizeof own) == 0;
    neighbour->peer = onc_segment_attach(&hello->segment);
    if (onc_driver_started()) {
        neighbour_greet(neighbour);
    }
}

void neighbours_stop(void)
{
    compat_modex_forget(&modex);
    while (all != NULL) {
        neighbour_t *neighbour = all;
        all = neighbour->next;
        free(neighbour);
    }
}
