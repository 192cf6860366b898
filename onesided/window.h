/*
 * What we keep beside a window of Open MPI's own. That one does all synchronisation, and holds the
 * host memory. We move the data wherever one side is on a device.
 */
#ifndef ONC_ONESIDED_WINDOW_H
#define ONC_ONESIDED_WINDOW_H

#include "compat/osc.h"
#include "onesided/access.h"
#include "onesided/back_channel.h"

enum {
    ALL_RANKS = -1
};

TAILQ_HEAD(batch_list, access_batch);

/* What is under way to one target, so that nobody searches what is under way to others. */
typedef struct backlog {
    int rank;
    /* See remote.c. */
    LIST_ENTRY(backlog) among_batched;
    struct batch_list waiting, packing, sent;
    int in_flight;         /* batches in the last two */
    size_t fetches;        /* accesses in all three that fetch */
    size_t declined_bytes; /* the most that the target has declined to take from scratch */
    /* See lower.h. */
    LIST_ENTRY(backlog) among_bounced;
    struct access_list bounced, requested; /* without a request, and with one */
} backlog_t;

LIST_HEAD(backlog_list, backlog);

/* What a rank tells the others when the window is made. */
typedef struct {
    uint64_t base, bytes;
    compat_unit_t unit; /* of displacements */
    bool on_device;     /* and ours to serve */
    int regions_unit;   /* in its segment, or -1 */
    int first_tag;      /* of those for its server; see wire.h */
    segment_name_t segment;
} exposure_t;

typedef struct {
    ompi_osc_base_module_t lower;
    const ompi_osc_base_component_t *component;
    bool dynamic, lower_takes_origins, shares_memory;
    int rank, size;
    /* Both NULL for host memory on several nodes or without CUDA, whose sizes are left to Open MPI.
     */
    exposure_t *exposures;
    reach_t *reaches;
    back_channel_t *back_channel;
    ompi_communicator_t *comm; /* of that; NULL if no rank can have device memory */
    regions_t *regions;        /* our own; NULL if this rank can have none */
    regions_t *_Atomic
        left_below; /* our device memory that Open MPI's window has; NULL if there is none */
    struct server *server;

    atomic_int under_way;
    atomic_int error; /* for the next synchronisation to return */
    /* The rest belongs to the thread that has entered the window. */
    int attended;               /* reasons for MPI's progress to advance it */
    struct access_list copying; /* see copies.h */
    unsigned copies;            /* that have started since `copying` was empty */
    onc_gpu_t *atomic_gpu;      /* of the atomic updates that may be in `copying`, or NULL */
    backlog_t **backlogs;       /* by rank; this and each one are NULL until they are needed */
    struct backlog_list with_batches, with_bounced;
    bool is_in_remote_poll;
} window_t;

/* Collective, before the lower window is made. If it fails on any rank, all get NULL and an error.
 */
window_t *window_open(ompi_win_t *win, ompi_communicator_t *comm, exposure_t *own, int *error);

/* Once no rank has anything under way. */
void window_close(window_t *window);

window_t *window_of(const ompi_win_t *win);

/* It makes MPI progress while another thread is inside. */
void window_enter(window_t *window);
void window_leave(window_t *window);

/* Has MPI's progress call server_poll for it once, if it is served. */
void window_wake(window_t *window);

/* Once this has said no, no thread is in server_poll for the window. */
void window_set_served(window_t *window, bool served);

/* Notes device memory that is left to Open MPI's window. False if there is no room. */
bool window_leave_below(window_t *window, void *base, size_t bytes);

reach_t *window_reach(window_t *window, const ompi_win_t *win, int rank);

/* NULL if out of memory. */
backlog_t *window_backlog(window_t *window, int rank);

/* NULL if that rank has never had one. */
static inline backlog_t *window_find_backlog(const window_t *window, int rank)
{
    return window->backlogs != NULL && rank >= 0 && rank < window->size ? window->backlogs[rank]
                                                                        : NULL;
}

/* Adds a reason for MPI's progress to advance the window's accesses, or takes one away. */
void window_attend(window_t *window, int change);

/* Puts an access into a list of the window. It is under way from the first time. */
void window_add(window_t *window, struct access_list *list, access_t *access);

/* Ends one that has been taken from its list. */
void window_end(window_t *window, access_t *access, int error);

void windows_stop(void);

#endif
