#include "collectives/agree/detached.h"

#include "compat/coll.h"
#include "compat/request.h"
#include "compat/ulfm.h"
#include "runtime/progress/progress.h"
#include "runtime/util/clock.h"
#include "runtime/util/lock.h"

#include "ompi/mca/pml/pml.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct detached {
    STAILQ_ENTRY(detached) link;
    ompi_request_t *request;
    ompi_communicator_t *comm;
    detached_fn take;
    void *context;
    char data[LARGEST_DETACHED];
} detached_t;

/* A peer that has not sent its part by then has left out a collective, or has died. */
static const uint64_t longest_wait_at_finalize = 2 * SECOND;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_STRAYS);
static STAILQ_HEAD(, detached) pending = STAILQ_HEAD_INITIALIZER(pending);
static int reap(void);
static onc_poller_t poller = {.poll = reap};
static atomic_bool registered;

static detached_t *take_first(void)
{
    ONC_LOCKED(&lock);
    detached_t *detached = STAILQ_FIRST(&pending);
    if (detached != NULL) {
        STAILQ_REMOVE_HEAD(&pending, link);
    }
    return detached;
}

static void put_last(detached_t *detached)
{
    ONC_LOCKED(&lock);
    STAILQ_INSERT_TAIL(&pending, detached, link);
}

static void ignore(void *context, const void *message)
{
    (void)context, (void)message;
}

/* A message that cannot be cancelled may still use its buffer, which is therefore leaked. */
static void drop(detached_t *detached)
{
    if (!compat_request_is_complete(detached->request)) {
        ompi_request_cancel(detached->request);
    }
    bool complete = compat_request_is_complete(detached->request);
    const ompi_status_public_t *status = &detached->request->req_status;
    bool arrived = complete && status->MPI_ERROR == MPI_SUCCESS && status->_cancelled == 0;
    detached->take(detached->context, arrived ? detached->data : NULL);
    ompi_request_free(&detached->request);
    if (complete) {
        free(detached);
    }
    onc_poller_release(&poller);
}

/* It stops at the first that is still under way, so that many of those cost no more than one. */
static int reap(void)
{
    for (detached_t *detached = NULL; poller.pending > 0 && (detached = take_first()) != NULL;) {
        if (!compat_request_is_complete(detached->request) &&
            compat_ulfm_error(detached->comm) == MPI_SUCCESS) {
            put_last(detached);
            break;
        }
        drop(detached);
    }
    return 0;
}

static void finish(void)
{
    for (uint64_t end = clock_now() + longest_wait_at_finalize;
         poller.pending > 0 && clock_now() < end;) {
        opal_progress();
    }
    for (detached_t *detached = NULL; (detached = take_first()) != NULL;) {
        drop(detached);
    }
    registered = false;
}

static void track(detached_t *detached, ompi_communicator_t *comm, int result)
{
    if (result != OMPI_SUCCESS) {
        detached->take(detached->context, NULL);
        free(detached);
        return;
    }
    if (!registered && !atomic_exchange(&registered, true)) {
        compat_at_finalize(finish);
    }
    detached->comm = comm;
    onc_poller_hold(&poller);
    put_last(detached);
    /* A rank that only ever sends may never run the progress engine. */
    reap();
}

void detached_send(const void *data, size_t bytes, int rank, int tag, ompi_communicator_t *comm)
{
    INVARIANT(bytes <= LARGEST_DETACHED);
    detached_t *detached = malloc(sizeof *detached);
    if (detached != NULL) {
        detached->take = ignore;
        detached->context = NULL;
        memcpy(detached->data, data, bytes);
        track(detached, comm,
              MCA_PML_CALL(isend(detached->data, bytes, MPI_BYTE, rank, tag,
                                 MCA_PML_BASE_SEND_STANDARD, comm, &detached->request)));
    }
}

void detached_receive_for(detached_fn take, void *context, int rank, int tag,
                          ompi_communicator_t *comm)
{
    detached_t *detached = malloc(sizeof *detached);
    if (detached == NULL) {
        take(context, NULL);
        return;
    }
    detached->take = take;
    detached->context = context;
    track(detached, comm,
          MCA_PML_CALL(irecv(detached->data, sizeof detached->data, MPI_BYTE, rank, tag, comm,
                             &detached->request)));
}

void detached_receive(int rank, int tag, ompi_communicator_t *comm)
{
    detached_receive_for(ignore, NULL, rank, tag, comm);
}
