#include "messages/staging/queue.h"

#include "compat/coll.h"

#include "opal/runtime/opal_progress.h"

/* Never held across a call of the PML, which may call back into the collectives. */
static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_STAGED_MESSAGES);
static TAILQ_HEAD(line, staged) unposted = TAILQ_HEAD_INITIALIZER(unposted);
static atomic_int unposted_count;

/* Any thread pushes onto `added`. Whoever is progressing moves that to `running`. */
static staged_t *_Atomic added;
static staged_t *running;
static atomic_int under_way;
static atomic_flag progressing;
static _Thread_local bool within_progress;
static atomic_bool registered;
static void (*_Atomic when_done)(staged_t *message);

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
static bool follows_unposted(envelope_t envelope, staged_t *message)
{
    onc_lock(&lock);
    staged_t *ahead =
        message != NULL ? TAILQ_PREV(message, line, unposted) : TAILQ_LAST(&unposted, line);
    while (ahead != NULL && !must_keep_order(envelope_of(ahead), envelope)) {
        ahead = TAILQ_PREV(ahead, line, unposted);
    }
    onc_unlock(&lock);
    return ahead != NULL;
}

static bool is_unposted(const staged_t *message)
{
    return message->state < STAGED_POSTED;
}

/* A matched receive needs no order. */
static bool is_in_line(const staged_t *message)
{
    return is_unposted(message) && message->matched == NULL;
}

static void line_up(staged_t *message)
{
    onc_lock(&lock);
    TAILQ_INSERT_TAIL(&unposted, message, unposted);
    unposted_count++;
    onc_unlock(&lock);
}

static void leave_line(staged_t *message)
{
    onc_lock(&lock);
    TAILQ_REMOVE(&unposted, message, unposted);
    unposted_count--;
    onc_unlock(&lock);
}

/*
 * Events take a microsecond to poll, and come in order, so one that is not reached
 * speaks for all.
 */
static void advance(staged_t *message, const onc_gpu_t *behind[STAGED_STATE_COUNT])
{
    bool was_in_line = is_in_line(message);
    for (bool going = true; going;) {
        bool polls = message->event.handle != NULL && message->state != STAGED_HELD &&
                     message->state != STAGED_POSTED;
        bool waits = message->state == STAGED_HELD
                         ? was_in_line && follows_unposted(envelope_of(message), message)
                         : polls && behind[message->state] == message->event.gpu;
        going = (!waits || (is_unposted(message) && message->cancelled)) && staged_step(message);
        if (!going && polls) {
            behind[message->state] = message->event.gpu;
        }
    }
    if (was_in_line && !is_unposted(message)) {
        leave_line(message);
    }
}

/* Oldest first. `end` is the last link of `running`. */
static void append_added(staged_t **end)
{
    staged_t *next = NULL;
    for (staged_t *message = atomic_exchange(&added, NULL); message != NULL; message = next) {
        next = message->next;
        message->next = *end;
        *end = message;
    }
}

static int progress(void)
{
    if (under_way == 0 || onc_driver_forbidden() || atomic_flag_test_and_set(&progressing)) {
        return 0;
    }
    within_progress = true;
    const onc_gpu_t *behind[STAGED_STATE_COUNT] = {NULL};
    int completed = 0;
    for (staged_t **link = &running;;) {
        if (*link == NULL && added != NULL) {
            append_added(link);
        }
        staged_t *message = *link;
        if (message == NULL) {
            break;
        }
        advance(message, behind);
        if (message->state == STAGED_DONE) {
            *link = message->next;
            under_way--;
            completed++;
            atomic_load (&when_done)(message); /* GCC would call it with a plain read */
        } else {
            link = &message->next;
        }
    }
    within_progress = false;
    atomic_flag_clear(&progressing);
    return completed;
}

/* On any communicator if `comm` is NULL. */
static bool has_unposted(mca_pml_base_request_type_t type, const ompi_communicator_t *comm)
{
    onc_lock(&lock);
    staged_t *message = TAILQ_FIRST(&unposted);
    while (message != NULL &&
           (message->super.req_type != type || (comm != NULL && message->super.req_comm != comm))) {
        message = TAILQ_NEXT(message, unposted);
    }
    onc_unlock(&lock);
    return message != NULL;
}

void queue_flush(mca_pml_base_request_type_t type, const ompi_communicator_t *comm)
{
    while (unposted_count > 0 && !within_progress && !onc_driver_forbidden() &&
           has_unposted(type, comm)) {
        progress();
    }
}

/* The program may have freed the requests of its last sends. */
static void flush_all(void)
{
    queue_flush(MCA_PML_REQUEST_SEND, NULL);
}

void queue_add(staged_t *message, void (*done)(staged_t *message))
{
    when_done = done;
    if (!registered && !atomic_exchange(&registered, true)) {
        opal_progress_register(progress);
        compat_at_finalize(flush_all);
    }
    if (is_in_line(message)) {
        line_up(message);
    }
    under_way++;
    message->next = added;
    while (!atomic_compare_exchange_weak(&added, &message->next, message)) {
    }
}

bool queue_is_ahead_of(envelope_t envelope)
{
    return unposted_count > 0 && follows_unposted(envelope, NULL);
}

/* Requests that the program never completed are left behind, as the PML's own are. */
void queue_stop(void)
{
    if (atomic_exchange(&registered, false)) {
        opal_progress_unregister(progress);
    }
    TAILQ_INIT(&unposted);
    added = running = NULL;
    under_way = unposted_count = 0;
}
