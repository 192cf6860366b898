#include "messages/staging/queue.h"

#include "compat/lifetime.h"
#include "runtime/progress/progress.h"

static int progress(void);

/* Never held across a call of the PML, which may call back into the collectives. */
static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_STAGED_MESSAGES);
static TAILQ_HEAD(line, staged) unposted = TAILQ_HEAD_INITIALIZER(unposted);
static atomic_int unposted_count;

static worklist_t under_way;
static onc_poller_t poller = {.poll = progress};
static _Thread_local bool within_progress;
static atomic_bool flushes_at_finalize;

/* A wildcard could match two sends, and MPI_ANY_TAG does not match the negative tags of
 * collectives. */
static bool must_keep_order(envelope_t one, envelope_t other)
{
    if (one.type != other.type || one.comm != other.comm) {
        return false;
    }
    bool users = one.tag >= MPI_ANY_TAG && other.tag >= MPI_ANY_TAG;
    if (one.type == MCA_PML_REQUEST_SEND) {
        return one.peer == other.peer && (one.tag == other.tag || users);
    }
    return (one.peer == other.peer || one.peer == MPI_ANY_SOURCE || other.peer == MPI_ANY_SOURCE) &&
           (one.tag == other.tag ||
            (users && (one.tag == MPI_ANY_TAG || other.tag == MPI_ANY_TAG)));
}

/* Looks at those before `message`, or at all if that is NULL. */
static bool follows_unposted(envelope_t envelope, staged_message_t *message)
{
    ONC_LOCKED(&lock);
    staged_message_t *ahead =
        message != NULL ? TAILQ_PREV(message, line, unposted) : TAILQ_LAST(&unposted, line);
    while (ahead != NULL && !must_keep_order(envelope_of(ahead), envelope)) {
        ahead = TAILQ_PREV(ahead, line, unposted);
    }
    return ahead != NULL;
}

static bool is_unposted(const staged_message_t *message)
{
    return message->state < STAGED_POSTED;
}

/* A matched receive needs no order. */
static bool is_in_line(const staged_message_t *message)
{
    return is_unposted(message) && message->matched == NULL;
}

static void line_up(staged_message_t *message)
{
    ONC_LOCKED(&lock);
    TAILQ_INSERT_TAIL(&unposted, message, unposted);
    unposted_count++;
}

static void leave_line(staged_message_t *message)
{
    ONC_LOCKED(&lock);
    TAILQ_REMOVE(&unposted, message, unposted);
    unposted_count--;
}

typedef struct {
    /*
     * A GPU with a mark that has not been reached. Marks are reached in the order of their
     * messages, and a query takes a microsecond, so the pass does not ask about that GPU's later
     * ones.
     */
    const onc_gpu_t *busy;
    int completed;
} staging_pass_t;

static bool awaits_mark(const staged_message_t *message)
{
    return message->state == STAGED_BEFORE_DOWNLOAD || message->state == STAGED_BEFORE_UPLOAD;
}

static bool may_step(staged_message_t *message, const staging_pass_t *pass)
{
    if (is_unposted(message) && message->cancelled) {
        return true;
    }
    if (message->state == STAGED_HELD && is_in_line(message)) {
        return !follows_unposted(envelope_of(message), message);
    }
    return !awaits_mark(message) || message->gpu != pass->busy;
}

static bool advance(work_link_t *work, void *context)
{
    staged_message_t *message = WORK_OF(work, staged_message_t, work);
    staging_pass_t *pass = context;
    bool was_in_line = is_in_line(message);
    while (may_step(message, pass) && staged_step(message)) {
    }
    pass->busy = awaits_mark(message) ? message->gpu : pass->busy;
    if (was_in_line && !is_unposted(message)) {
        leave_line(message);
    }
    if (message->state != STAGED_DONE) {
        return false;
    }
    onc_poller_release(&poller);
    pass->completed++;
    staged_end(message);
    ompi_request_t *request = &message->super.req_ompi;
    ompi_request_complete(request, true);
    ompi_request_free(&request); /* the queue's share of it */
    return true;
}

static int progress(void)
{
    staging_pass_t pass = {0};
    if (!within_progress && !onc_driver_forbidden()) {
        within_progress = true;
        worklist_pass(&under_way, advance, &pass);
        within_progress = false;
    }
    return pass.completed;
}

/* On any communicator if `comm` is NULL. */
static bool has_unposted(mca_pml_base_request_type_t type, const ompi_communicator_t *comm)
{
    ONC_LOCKED(&lock);
    staged_message_t *message = TAILQ_FIRST(&unposted);
    while (message != NULL &&
           (message->super.req_type != type || (comm != NULL && message->super.req_comm != comm))) {
        message = TAILQ_NEXT(message, unposted);
    }
    return message != NULL;
}

void queue_flush(mca_pml_base_request_type_t type, const ompi_communicator_t *comm)
{
    while (unposted_count > 0 && !within_progress && !onc_driver_forbidden() &&
           has_unposted(type, comm)) {
        onc_transfers_poll();
        progress();
    }
}

/* The program may have freed the requests of its last sends. */
static void flush_all(void)
{
    queue_flush(MCA_PML_REQUEST_SEND, NULL);
}

void queue_add(staged_message_t *message)
{
    if (!flushes_at_finalize && !atomic_exchange(&flushes_at_finalize, true)) {
        compat_at_finalize(flush_all);
    }
    if (is_in_line(message)) {
        line_up(message);
    }
    onc_poller_hold(&poller);
    worklist_add(&under_way, &message->work);
}

bool queue_is_ahead_of(envelope_t envelope)
{
    return unposted_count > 0 && follows_unposted(envelope, NULL);
}

/* Requests that the program never completed are left behind, as the PML's own are. */
void queue_stop(void)
{
    flushes_at_finalize = false;
    TAILQ_INIT(&unposted);
    worklist_clear(&under_way);
    poller.pending = unposted_count = 0;
}
