#include "runtime/progress/progress.h"

#include "ompi_config.h"

#include "opal/runtime/opal_progress.h"

static onc_poller_t *_Atomic pollers; /* grows at the front only, so readers need no lock */

static int poll_all(void)
{
    int completed = 0;
    for (onc_poller_t *poller = pollers; poller != NULL; poller = poller->next) {
        if (poller->pending > 0) {
            completed += poller->poll();
        }
    }
    return completed;
}

void onc_poller_list(onc_poller_t *poller)
{
    if (atomic_exchange(&poller->listed, true)) {
        return;
    }
    poller->next = pollers;
    while (!atomic_compare_exchange_weak(&pollers, &poller->next, poller)) {
    }
    if (poller->next == NULL) {
        opal_progress_register(poll_all);
    }
}

void progress_stop(void)
{
    if (pollers != NULL) {
        opal_progress_unregister(poll_all);
    }
    for (onc_poller_t *poller = atomic_exchange(&pollers, NULL); poller != NULL;
         poller = poller->next) {
        poller->listed = false;
        poller->pending = 0;
    }
}
