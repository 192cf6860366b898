#include "messages/staging/queue.h"

#include "compat/coll.h"

#include "opal/runtime/opal_progress.h"

/* Never held across a call of the PML, which may call back into the collectives. */
static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_STAGED_MESSAGES);
static TAILQ_HEAD(send_list, staged) unposted = TAILQ_HEAD_INITIALIZER(unposted);
static atomic_int unposted_count;

/* Any thread pushes onto `added`. Whoever is progressing moves that to `running`. */
static staged_t *_Atomic added;
static staged_t *running;
static atomic_int under_way;
static atomic_flag progressing;
static _Thread_local bool within_progress;
static atomic_bool registered;
static void (*_Atomic when_done)(staged_t *message);

/* MPI_ANY_TAG does not match the negative tags of collectives. */
static staged_t *last_unposted(const ompi_communicator_t *comm, int peer, int tag)
{
    staged_t *send = NULL;
    TAILQ_FOREACH_REVERSE(send, &unposted, send_list, unposted)
    {
        const mca_pml_base_request_t *call = &send->super;
        if (call->req_comm == comm && call->req_peer == peer &&
            (call->req_tag == tag || (call->req_tag >= 0 && tag >= 0))) {
            break;
        }
    }
    return send;
}

static bool is_unposted(const staged_t *message)
{
    return message->state < STAGED_POSTED;
}

static void line_up(staged_t *send)
{
    onc_lock(&lock);
    staged_t *ahead =
        last_unposted(send->super.req_comm, send->super.req_peer, send->super.req_tag);
    if (ahead != NULL) {
        ahead->follower = send;
    }
    send->follows = ahead != NULL;
    send->follower = NULL;
    TAILQ_INSERT_TAIL(&unposted, send, unposted);
    unposted_count++;
    onc_unlock(&lock);
}

/* A send that failed may leave before its turn. Its follower then takes its place. */
static void leave_line(staged_t *send)
{
    onc_lock(&lock);
    for (staged_t *ahead = send; send->follows && ahead != NULL;
         ahead = TAILQ_PREV(ahead, send_list, unposted)) {
        ahead->follower = ahead->follower == send ? send->follower : ahead->follower;
    }
    if (send->follower != NULL) {
        send->follower->follows = send->follows;
    }
    TAILQ_REMOVE(&unposted, send, unposted);
    unposted_count--;
    onc_unlock(&lock);
}

/*
 * Events take a microsecond to poll, and come in order, so one that is not reached
 * speaks for all.
 */
static void advance(staged_t *message, const onc_gpu_t *behind[STAGED_STATE_COUNT])
{
    bool was_unposted = is_unposted(message);
    for (bool going = true; going;) {
        bool polls = message->event.handle != NULL && message->state != STAGED_POSTED;
        going = !(polls && behind[message->state] == message->event.gpu) && staged_step(message);
        if (!going && message->event.handle != NULL) {
            behind[message->state] = message->event.gpu;
        }
    }
    if (was_unposted && !is_unposted(message)) {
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

static bool has_unposted(const ompi_communicator_t *comm)
{
    onc_lock(&lock);
    staged_t *send = TAILQ_FIRST(&unposted);
    while (send != NULL && comm != NULL && send->super.req_comm != comm) {
        send = TAILQ_NEXT(send, unposted);
    }
    onc_unlock(&lock);
    return send != NULL;
}

void queue_flush(const ompi_communicator_t *comm)
{
    while (unposted_count > 0 && !within_progress && !onc_driver_forbidden() &&
           has_unposted(comm)) {
        progress();
    }
}

/* The program may have freed the requests of its last sends. */
static void flush_all(void)
{
    queue_flush(NULL);
}

void queue_add(staged_t *message, void (*done)(staged_t *message))
{
    when_done = done;
    if (!registered && !atomic_exchange(&registered, true)) {
        opal_progress_register(progress);
        compat_at_finalize(flush_all);
    }
    if (is_unposted(message)) {
        line_up(message);
    }
    under_way++;
    message->next = added;
    while (!atomic_compare_exchange_weak(&added, &message->next, message)) {
    }
}

bool queue_is_ahead_of(const ompi_communicator_t *comm, int peer, int tag)
{
    if (unposted_count == 0) {
        return false;
    }
    onc_lock(&lock);
    bool found = last_unposted(comm, peer, tag) != NULL;
    onc_unlock(&lock);
    return found;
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
