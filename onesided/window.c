#include "onesided/window.h"

#include "onesided/copies.h"
#include "onesided/lower.h"
#include "onesided/remote.h"
#include "onesided/server.h"
#include "onesided/wire.h"
#include "runtime/progress/progress.h"

#include "ompi/communicator/communicator.h"

#include <pthread.h>

enum {
    BUCKETS = 251
};

/* Other threads search the lists without a lock, so an entry is used again and never freed. */
typedef struct window_slot {
    window_t window;
    const ompi_win_t *_Atomic win; /* NULL if it is vacant */
    int number;                    /* among all entries */
    atomic_bool active, woken, served;
    _Atomic uintptr_t entered_by; /* a thread, or 0 */
    atomic_flag serving;
    struct window_slot *next_in_bucket, *next;
} window_slot_t;

static int poll_windows(void);

static onc_poller_t poller = {.poll = poll_windows};
static window_slot_t *_Atomic buckets[BUCKETS];
static window_slot_t *_Atomic entries;
static atomic_flag adding;

/* For `active` and `woken`. The poller runs while any of them is set. */
static void want_polling(atomic_bool *want, bool value)
{
    if (atomic_exchange(want, value) != value) {
        (value ? onc_poller_hold : onc_poller_release)(&poller);
    }
}

static window_slot_t *find(const ompi_win_t *hashed, const ompi_win_t *win)
{
    window_slot_t *entry = buckets[(uintptr_t)hashed % BUCKETS];
    while (entry != NULL && entry->win != win) {
        entry = entry->next_in_bucket;
    }
    return entry;
}

window_t *window_of(const ompi_win_t *win)
{
    return &find(win, win)->window;
}

static window_slot_t *take_entry(const ompi_win_t *win)
{
    regions_lock(&adding);
    window_slot_t *entry = find(win, NULL);
    if (entry == NULL && (entry = calloc(1, sizeof *entry)) != NULL) {
        entry->next_in_bucket = buckets[(uintptr_t)win % BUCKETS];
        entry->next = entries;
        entry->number = entries != NULL ? entries->number + 1 : 0;
        buckets[(uintptr_t)win % BUCKETS] = entries = entry;
    }
    if (entry != NULL) {
        entry->win = win;
    }
    regions_unlock(&adding);
    return entry;
}

/* All that can fail on one rank alone, since others would wait for it in a collective. */
static bool prepare(window_t *window, ompi_communicator_t *comm, exposure_t *own)
{
    window->exposures = calloc((size_t)window->size, sizeof *own);
    window->reaches = calloc((size_t)window->size, sizeof(reach_t));
    window->back_channel = back_channel_take(comm);
    if (window->exposures == NULL || window->reaches == NULL || window->back_channel == NULL) {
        return false;
    }
    if (!own->on_device && !window->dynamic) {
        return true;
    }
    window->regions = regions_new(window->size > 1 && onc_driver_load());
    if (window->regions == NULL) {
        return false;
    }
    own->regions_unit = window->regions->unit;
    if (own->regions_unit >= 0) {
        onc_segment_name(&own->segment);
    }
    return window->dynamic || regions_add(window->regions, (void *)own->base, own->bytes);
}

static int share_exposures(window_t *window, ompi_communicator_t *comm, const exposure_t *own,
                           bool on_any_device, bool any_uses_cuda)
{
    int error = MPI_SUCCESS;
    if (on_any_device || (any_uses_cuda && !ompi_group_have_remote_peers(comm->c_local_group))) {
        error =
            comm->c_coll->coll_allgather(own, sizeof *own, MPI_BYTE, window->exposures, sizeof *own,
                                         MPI_BYTE, comm, comm->c_coll->coll_allgather_module);
    } else {
        free(window->exposures);
        free(window->reaches);
        window->exposures = NULL;
        window->reaches = NULL;
    }
    if (!on_any_device) {
        back_channel_release(window->back_channel);
        window->back_channel = NULL;
    }
    return error == MPI_SUCCESS && on_any_device
               ? back_channel_open(window->back_channel, &window->comm)
               : error;
}

static void release(window_slot_t *entry)
{
    window_t *window = &entry->window;
    regions_free(window->regions);
    regions_free(window->left_below);
    back_channel_release(window->back_channel);
    free(window->exposures);
    free(window->reaches);
    for (int rank = 0; window->backlogs != NULL && rank < window->size; rank++) {
        free(window->backlogs[rank]);
    }
    free((void *)window->backlogs);
    entry->win = NULL;
}

static window_t *open_entry(window_slot_t *entry, ompi_communicator_t *comm, int flavor)
{
    window_t *window = &entry->window;
    *window = (window_t){.dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC,
                         .rank = ompi_comm_rank(comm),
                         .size = ompi_comm_size(comm)};
    TAILQ_INIT(&window->copying);
    return window;
}

window_t *window_open(ompi_win_t *win, ompi_communicator_t *comm, exposure_t *own, int *error)
{
    window_slot_t *entry = take_entry(win);
    window_t *window = entry != NULL ? open_entry(entry, comm, win->w_flavor) : NULL;
    own->regions_unit = -1;
    own->first_tag = entry != NULL ? entry->number * TAG_COUNT : 0;
    struct {
        int failed, on_device, uses_cuda;
    } any = {window == NULL || !prepare(window, comm, own),
             own->on_device || win->w_flavor == MPI_WIN_FLAVOR_DYNAMIC, onc_driver_started()};
    *error = comm->c_coll->coll_allreduce(MPI_IN_PLACE, &any, 3, MPI_INT, MPI_LOR, comm,
                                          comm->c_coll->coll_allreduce_module);
    if (*error == MPI_SUCCESS) {
        *error = any.failed != 0 || window == NULL
                     ? MPI_ERR_NO_MEM
                     : share_exposures(window, comm, own, any.on_device != 0, any.uses_cuda != 0);
    }
    if (*error != MPI_SUCCESS && entry != NULL) {
        release(entry);
    }
    return *error == MPI_SUCCESS ? window : NULL;
}

bool window_leave_below(window_t *window, void *base, size_t bytes)
{
    regions_lock(&adding);
    if (window->left_below == NULL) {
        window->left_below = regions_new(false);
    }
    regions_unlock(&adding);
    return window->left_below != NULL && regions_add(window->left_below, base, bytes);
}

void window_close(window_t *window)
{
    window_slot_t *entry = (window_slot_t *)window;
    /* Wait for a thread that is looking at it. */
    window_enter(window);
    want_polling(&entry->active, false);
    window_leave(window);
    release(entry);
}

static bool try_to_enter(window_slot_t *entry)
{
    uintptr_t nobody = 0;
    return atomic_compare_exchange_strong(&entry->entered_by, &nobody, (uintptr_t)pthread_self());
}

void window_enter(window_t *window)
{
    while (!try_to_enter((window_slot_t *)window)) {
        opal_progress();
    }
}

void window_leave(window_t *window)
{
    atomic_store_explicit(&((window_slot_t *)window)->entered_by, 0, memory_order_release);
}

/* A thread that waits inside the window still sends its batches, since others may wait for those.
 */
static int poll_accesses(window_slot_t *entry)
{
    window_t *window = &entry->window;
    int completed = 0;
    if (entry->entered_by == (uintptr_t)pthread_self()) {
        return onc_driver_forbidden() ? 0 : remote_poll(window);
    }
    if (try_to_enter(entry)) {
        if (entry->active && !onc_driver_forbidden()) {
            completed = copies_poll(window) + remote_poll(window) + lower_poll(window);
        }
        window_leave(window);
    }
    return completed;
}

/* Advances each window that is attended, and each server that has been woken, unless busy. */
static int poll_windows(void)
{
    int completed = 0;
    for (window_slot_t *entry = entries; entry != NULL && poller.pending != 0;
         entry = entry->next) {
        window_t *window = &entry->window;
        completed += entry->active ? poll_accesses(entry) : 0;
        if (entry->woken && !atomic_flag_test_and_set(&entry->serving)) {
            want_polling(&entry->woken, false);
            completed += entry->served ? server_poll(window) : 0;
            regions_unlock(&entry->serving);
        }
    }
    return completed;
}

void window_wake(window_t *window)
{
    want_polling(&((window_slot_t *)window)->woken, true);
}

void window_set_served(window_t *window, bool served)
{
    window_slot_t *entry = (window_slot_t *)window;
    regions_lock(&entry->serving);
    entry->served = served;
    regions_unlock(&entry->serving);
}

reach_t *window_reach(window_t *window, const ompi_win_t *win, int rank)
{
    reach_t *reach = &window->reaches[rank];
    if (reach->known) {
        return reach;
    }
    const exposure_t *exposure = &window->exposures[rank];
    bool on_node =
        rank == window->rank ||
        OPAL_PROC_ON_LOCAL_NODE(ompi_group_peer_lookup(win->w_group, rank)->super.proc_flags);
    peer_t *peer = on_node && rank != window->rank && exposure->regions_unit >= 0
                       ? onc_segment_attach(&exposure->segment)
                       : NULL;
    regions_lock(&adding);
    if (!reach->known) {
        reach->on_node = on_node;
        reach->peer = peer;
        reach->regions = peer != NULL ? (void *)peer->segment->arena[exposure->regions_unit] : NULL;
        reach->regions = rank == window->rank ? window->regions : reach->regions;
        reach->known = true;
    }
    regions_unlock(&adding);
    return reach;
}

backlog_t *window_backlog(window_t *window, int rank)
{
    if (window->backlogs == NULL &&
        (window->backlogs = calloc((size_t)window->size, sizeof(backlog_t *))) == NULL) {
        return NULL;
    }
    backlog_t *backlog = window->backlogs[rank];
    if (backlog == NULL && (backlog = malloc(sizeof *backlog)) != NULL) {
        *backlog = (backlog_t){.rank = rank};
        TAILQ_INIT(&backlog->waiting);
        TAILQ_INIT(&backlog->packing);
        TAILQ_INIT(&backlog->sent);
        TAILQ_INIT(&backlog->bounced);
        TAILQ_INIT(&backlog->requested);
        window->backlogs[rank] = backlog;
    }
    return backlog;
}

void window_attend(window_t *window, int change)
{
    bool was_attended = window->attended > 0;
    window->attended += change;
    if (was_attended != (window->attended > 0)) {
        want_polling(&((window_slot_t *)window)->active, !was_attended);
    }
}

/* Only the thread that has entered the window counts, so this needs no locked instruction. */
static void count_under_way(window_t *window, int change)
{
    atomic_store_explicit(&window->under_way, window->under_way + change, memory_order_release);
}

void window_add(window_t *window, struct access_list *list, access_t *access)
{
    TAILQ_INSERT_TAIL(list, access, link);
    if (access->is_under_way) {
        return;
    }
    access->is_under_way = true;
    count_under_way(window, 1);
    if (access->request != NULL) {
        window_attend(window, 1);
    }
}

void window_end(window_t *window, access_t *access, int error)
{
    if (error != MPI_SUCCESS && access->request == NULL && window->error == MPI_SUCCESS) {
        window->error = error;
    }
    if (access->request != NULL) {
        window_attend(window, -1);
    }
    access_end(access, error);
    count_under_way(window, -1);
}

void windows_stop(void)
{
    for (window_slot_t *entry = atomic_exchange(&entries, NULL), *next = NULL; entry != NULL;
         entry = next) {
        next = entry->next;
        free(entry);
    }
    for (int i = 0; i < BUCKETS; i++) {
        buckets[i] = NULL;
    }
    poller.pending = 0;
}
