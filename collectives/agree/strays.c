#include "collectives/agree/strays.h"

#include "compat/coll.h"
#include "compat/ulfm.h"
#include "runtime/progress/progress.h"
#include "runtime/util/clock.h"
#include "runtime/util/lock.h"

#include "ompi/mca/pml/pml.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct stray {
    STAILQ_ENTRY(stray) link;
    ompi_request_t *request;
    ompi_communicator_t *comm;
    stray_fn take;
    void *context;
    char data[LARGEST_STRAY];
} stray_t;

/* A peer that has not sent its part by then has left out a collective, or has died. */
static const uint64_t patience_at_finalize = 2 * SECOND;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_STRAYS);
static STAILQ_HEAD(, stray) strays = STAILQ_HEAD_INITIALIZER(strays);
static int reap(void);
static onc_poller_t poller = {.poll = reap};
static atomic_bool registered;

static stray_t *take_first(void)
{
    onc_lock(&lock);
    stray_t *stray = STAILQ_FIRST(&strays);
    if (stray != NULL) {
        STAILQ_REMOVE_HEAD(&strays, link);
    }
    onc_unlock(&lock);
    return stray;
}

static void put_last(stray_t *stray)
{
    onc_lock(&lock);
    STAILQ_INSERT_TAIL(&strays, stray, link);
    onc_unlock(&lock);
}

static void ignore(void *context, const void *message)
{
    (void)context, (void)message;
}

/* A message that cannot be called back keeps its buffer for good. */
static void drop(stray_t *stray)
{
    if (!REQUEST_COMPLETE(stray->request)) {
        ompi_request_cancel(stray->request);
    }
    bool complete = REQUEST_COMPLETE(stray->request);
    opal_atomic_rmb();
    const ompi_status_public_t *status = &stray->request->req_status;
    bool arrived = complete && status->MPI_ERROR == MPI_SUCCESS && status->_cancelled == 0;
    stray->take(stray->context, arrived ? stray->data : NULL);
    ompi_request_free(&stray->request);
    if (complete) {
        free(stray);
    }
    onc_poller_release(&poller);
}

/* It stops at the first that is still under way, so that many of those cost no more than one. */
static int reap(void)
{
    for (stray_t *stray = NULL; poller.pending > 0 && (stray = take_first()) != NULL;) {
        if (!REQUEST_COMPLETE(stray->request) && compat_ulfm_error(stray->comm) == MPI_SUCCESS) {
            put_last(stray);
            break;
        }
        drop(stray);
    }
    return 0;
}

static void finish(void)
{
    for (uint64_t end = clock_now() + patience_at_finalize;
         poller.pending > 0 && clock_now() < end;) {
        opal_progress();
    }
    for (stray_t *stray = NULL; (stray = take_first()) != NULL;) {
        drop(stray);
    }
    registered = false;
}

static void keep(stray_t *stray, ompi_communicator_t *comm, int result)
{
    if (result != OMPI_SUCCESS) {
        stray->take(stray->context, NULL);
        free(stray);
        return;
    }
    if (!registered && !atomic_exchange(&registered, true)) {
        compat_at_finalize(finish);
    }
    stray->comm = comm;
    onc_poller_hold(&poller);
    put_last(stray);
    /* A rank that only ever sends may never run the progress engine. */
    reap();
}

void stray_send(const void *data, size_t bytes, int rank, int tag, ompi_communicator_t *comm)
{
    INVARIANT(bytes <= LARGEST_STRAY);
    stray_t *stray = malloc(sizeof *stray);
    if (stray != NULL) {
        stray->take = ignore;
        stray->context = NULL;
        memcpy(stray->data, data, bytes);
        keep(stray, comm,
             MCA_PML_CALL(isend(stray->data, bytes, MPI_BYTE, rank, tag, MCA_PML_BASE_SEND_STANDARD,
                                comm, &stray->request)));
    }
}

void stray_receive_for(stray_fn take, void *context, int rank, int tag, ompi_communicator_t *comm)
{
    stray_t *stray = malloc(sizeof *stray);
    if (stray == NULL) {
        take(context, NULL);
        return;
    }
    stray->take = take;
    stray->context = context;
    keep(stray, comm,
         MCA_PML_CALL(
             irecv(stray->data, sizeof stray->data, MPI_BYTE, rank, tag, comm, &stray->request)));
}

void stray_receive(int rank, int tag, ompi_communicator_t *comm)
{
    stray_receive_for(ignore, NULL, rank, tag, comm);
}
