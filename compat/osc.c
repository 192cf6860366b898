#include "compat/osc.h"

#include "compat/frameworks.h"
#include "compat/imports.h"
#include "compat/pml.h"

#include "ompi/mca/osc/base/base.h"

#include <stdatomic.h>
#include <string.h>

static bool is_named(const ompi_osc_base_component_t *component, const char *name)
{
    return strcmp(component->osc_version.mca_component_name, name) == 0;
}

static bool is_ucx(const ompi_osc_base_component_t *component)
{
    return is_named(component, "ucx");
}

bool compat_osc_shares_memory(const ompi_osc_base_component_t *lower)
{
    return is_named(lower, "sm");
}

const ompi_osc_base_component_t *compat_osc_lower(const ompi_osc_base_component_t *ours,
                                                  ompi_win_t *win, ompi_communicator_t *comm,
                                                  int flavor)
{
    const ompi_osc_base_component_t *best = NULL;
    int highest = -1;
    mca_base_component_list_item_t *item = NULL;
    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        const ompi_osc_base_component_t *other = (const void *)item->cli_component;
        void *base = NULL;
        int priority = other != ours
                           ? other->osc_query(win, &base, 0, 1, comm, win->super.s_info, flavor)
                           : -1;
        if (priority > highest) {
            best = other;
            highest = priority;
        }
    }
    return best;
}

/*
 * osc/ucx accepts any memory, whatever UCX was built with. It gets device memory only between
 * nodes, where it needs no help from the target. Within one, its atomic calls need a network card.
 */
static bool ucx_takes_windows(const ompi_communicator_t *comm)
{
    return compat_ucx_has_cuda() && ompi_group_have_remote_peers(comm->c_local_group);
}

bool compat_osc_takes(const ompi_osc_base_component_t *lower, ompi_win_t *win,
                      ompi_communicator_t *comm, void *base, size_t bytes)
{
    return is_ucx(lower) ? ucx_takes_windows(comm)
                         : lower->osc_query(win, &base, bytes, 1, comm, win->super.s_info,
                                            MPI_WIN_FLAVOR_CREATE) >= 0;
}

bool compat_osc_takes_origins(const ompi_osc_base_component_t *lower)
{
    return is_ucx(lower) && compat_ucx_has_cuda();
}

bool compat_osc_ignores_empty_puts(const ompi_osc_base_component_t *lower)
{
    return !is_ucx(lower);
}

bool compat_osc_stays_locked_on_refusal(const ompi_osc_base_component_t *lower,
                                        const ompi_communicator_t *comm)
{
    return is_ucx(lower) && !ucx_takes_windows(comm);
}

static const char ucx_progress_name[] = "opal_common_ucx_wpool_progress";
static int (*ucx_progress)(void *pool);
static atomic_bool redirected;

/* opal_progress comes here too, so the count also bounds the recursion. */
static int progress_all(void *pool)
{
    enum {
        CALLS_FOR_EACH = 64
    };
    static _Thread_local unsigned calls;
    int events = ucx_progress(pool);
    if (++calls % CALLS_FOR_EACH == 0) {
        opal_progress();
    }
    return events;
}

void compat_osc_progress_while_waiting(const ompi_osc_base_component_t *lower)
{
    if (!is_ucx(lower) || atomic_exchange(&redirected, true)) {
        return;
    }
    ucx_progress = compat_find_export(ucx_progress_name);
    if (ucx_progress != NULL) {
        compat_redirect_import(ucx_progress_name, progress_all,
                               "a rank that waits for a lock serves no other rank meanwhile");
    }
}

void compat_osc_restore(void)
{
    if (atomic_exchange(&redirected, false) && ucx_progress != NULL) {
        compat_restore_import(ucx_progress_name, ucx_progress);
    }
}

bool compat_osc_is_monitored(void)
{
    return compat_open_component(&ompi_osc_base_framework, "monitoring") != NULL;
}
