#include "messages/message.h"

#include "compat/lifetime.h"
#include "messages/marks.h"
#include "messages/passage.h"
#include "messages/relay.h"

#include "opal/runtime/opal.h"

enum {
    MOST_SPARES = 512,
    POLLS_PER_CHECK = 16
};

static void construct(message_t *message)
{
    message->small_memory = NULL;
    message->small_capacity = 0;
}

static void destruct(message_t *message)
{
    free(message->small_memory);
}

static OBJ_CLASS_INSTANCE(message_t, ompi_request_t, construct, destruct);

/* OPAL's free list needs compiler options that Open MPI does not pass on. */
static work_link_t *spares;
static int spare_count;

static work_link_t *first_deferred, **after_deferred = &first_deferred;
static worklist_t deferred_by_engine;
static TAILQ_HEAD(, lower_request) watched = TAILQ_HEAD_INITIALIZER(watched); /* with threads */

static message_t *take_spare(void)
{
    GUARDED_AGAINST_THREADS;
    work_link_t *spare = spares;
    if (spare != NULL) {
        spares = spare->next;
        spare_count--;
    }
    return spare != NULL ? WORK_OF(spare, message_t, work) : NULL;
}

static bool keep_spare(message_t *message)
{
    GUARDED_AGAINST_THREADS;
    bool has_room = spare_count < MOST_SPARES;
    if (has_room) {
        message->work.next = spares;
        spares = &message->work;
        spare_count++;
    }
    return has_room;
}

/* Not before the next start or the end, because another thread may be cancelling it. */
static void free_lowers(message_t *message)
{
    for (lower_request_t *lower = message->lowers; lower < message->lowers + 2; lower++) {
        ompi_request_t *request = lower->request;
        if (request != NULL) {
            ompi_request_free(&request);
        }
    }
}

static void disown(message_t *message)
{
    if (count_add(&message->owners, -1) > 0) {
        return;
    }
    free_lowers(message);
    compat_keep_communicator_of_failed(&message->super);
    OBJ_RELEASE(message->call.envelope.comm);
    OMPI_DATATYPE_RELEASE(message->call.block.type);
    OMPI_REQUEST_FINI(&message->super);
    if (!keep_spare(message)) {
        OBJ_RELEASE(message);
    }
}

/* The program may learn in other ways that an active one has ended, and free its buffer. */
static int free_request(ompi_request_t **handle)
{
    message_t *message = (message_t *)*handle;
    if (message->owners > 1) {
        locations_forget();
    }
    *handle = MPI_REQUEST_NULL;
    disown(message);
    return MPI_SUCCESS;
}

message_t *message_new(const message_call_t *call, ompi_request_start_fn_t start,
                       ompi_request_cancel_fn_t cancel)
{
    message_t *message = take_spare();
    message = message != NULL ? message : OBJ_NEW(message_t);
    if (message == NULL) {
        return NULL;
    }
    message->call = *call;
    atomic_init(&message->owners, 1);
    atomic_init(&message->lowers[0].request, NULL);
    atomic_init(&message->lowers[1].request, NULL);
    OBJ_RETAIN(call->envelope.comm);
    OMPI_DATATYPE_RETAIN(call->block.type);

    ompi_request_t *request = &message->super;
    OMPI_REQUEST_INIT(request, start != NULL);
    request->req_type = OMPI_REQUEST_PML;
    request->req_status = ompi_status_empty;
    request->req_start = start;
    request->req_free = free_request;
    request->req_cancel = cancel;
    request->req_mpi_object.comm = call->envelope.comm;
    return message;
}

void message_begin(message_t *message)
{
    /* The thread that completed the last run may not have let go yet. */
    if (message->super.req_persistent) {
        count_add(&message->owners, 1);
        free_lowers(message);
    } else {
        atomic_init(&message->owners, 2);
    }
    memset(&message->parts, 0, offsetof(message_t, transfer) - offsetof(message_t, parts));
    atomic_init(&message->parts, 1);
    message->block = message->call.block;
    message->status = message->super.req_status = ompi_status_empty;
    message->super.req_complete = REQUEST_PENDING;
    message->super.req_state = OMPI_REQUEST_ACTIVE;
}

void message_needs_polls(message_t *message)
{
    if (!message->is_polled) {
        message->is_polled = true;
        messages_hold_polls(1);
    }
}

static void give_back(message_t *message)
{
    if (message->gpu != NULL) {
        mark_drop(message);
        passage_give_back(message);
        locations_forget();
    }
    if (message->snapshot.chunk != NULL) {
        onc_scratch_give_back(message->snapshot.chunk);
    }
    if (message->snapshot.reserved != NULL) {
        compat_bsend_release(message->call.envelope.comm, message->snapshot.reserved);
    }
    if (message->is_polled) {
        messages_hold_polls(-1);
    }
}

static void complete(message_t *message)
{
    if (message->is_observed) {
        int refusal =
            onc_send_end(&message->observation, block_bytes(message->block) <= relay_eager_bytes,
                         message->reason);
        message->status.MPI_ERROR = refusal != MPI_SUCCESS ? refusal : message->status.MPI_ERROR;
    }
    give_back(message);
    message->super.req_status = message->status;
    compat_request_complete(&message->super);
    disown(message);
}

/* Giving memory back may call CUDA, which is not for a callback from the PML. */
void message_end(message_t *message)
{
    if (message->packed.pinned != NULL || message->packed.ring != NULL) {
        message_defer(message, complete);
    } else {
        complete(message);
    }
}

void message_fail(message_t *message, CUresult result)
{
    message->status.MPI_ERROR = onc_transfer_error(result);
    message_end_part(message);
}

void message_defer(message_t *message, message_fn step)
{
    GUARDED;
    message->deferred = step;
    message->work.next = NULL;
    *after_deferred = &message->work;
    after_deferred = &message->work.next;
}

void message_defer_from_engine(message_t *message, message_fn step)
{
    message->deferred = step;
    worklist_add(&deferred_by_engine, &message->work);
}

static work_link_t *take_deferred(void)
{
    GUARDED;
    work_link_t *first = first_deferred;
    first_deferred = NULL;
    after_deferred = &first_deferred;
    return first != NULL ? first : worklist_take(&deferred_by_engine);
}

int messages_run_deferred(void)
{
    int steps = 0;
    for (work_link_t *work = NULL; (work = take_deferred()) != NULL;) {
        for (work_link_t *next = NULL; work != NULL; work = next, steps++) {
            message_t *message = WORK_OF(work, message_t, work);
            next = work->next;
            message->deferred(message);
        }
    }
    return steps;
}

static void end_lower(lower_request_t *lower)
{
    ompi_request_t *request = lower->request;
    lower->ended(lower->message, &request->req_status);
}

/* With a result of 1, Open MPI does not touch the request again. It may have been freed by then. */
static int lower_completed(ompi_request_t *request)
{
    opal_atomic_rmb(); /* Open MPI has read the callback with a plain load */
    lower_request_t *lower = __atomic_load_n(&request->req_complete_cb_data, __ATOMIC_ACQUIRE);
    if (lower->is_listed) {
        GUARDED;
        TAILQ_REMOVE(&watched, lower, link);
        messages_hold_polls(-1);
    }
    request->req_complete_cb_data = NULL;
    __atomic_store_n(&request->req_complete, REQUEST_COMPLETED, __ATOMIC_RELEASE);
    end_lower(lower);
    return 1;
}

static void set_callback(lower_request_t *lower)
{
    ompi_request_t *request = lower->request;
    __atomic_store_n(&request->req_complete_cb_data, lower, __ATOMIC_RELEASE);
    __atomic_store_n(&request->req_complete_cb, lower_completed, __ATOMIC_RELEASE);
}

void message_watch(message_t *message, lower_request_t *lower,
                   void (*ended)(message_t *message, const ompi_status_public_t *status))
{
    lower->message = message;
    lower->ended = ended;
    if (compat_request_is_complete(lower->request)) {
        end_lower(lower);
    } else if (opal_using_threads()) {
        GUARDED;
        TAILQ_INSERT_TAIL(&watched, lower, link);
        lower->is_listed = true;
        messages_hold_polls(1);
        set_callback(lower);
    } else {
        set_callback(lower);
    }
}

/* A thread that completes a request just as its callback is set misses that; so we check each. */
void messages_check_watched(void)
{
    static _Thread_local unsigned polls;
    if (!opal_using_threads() || ++polls % POLLS_PER_CHECK != 0) {
        return;
    }
    bool has_mutex = guard_enter();
    lower_request_t *lower = TAILQ_FIRST(&watched);
    bool was_missed = lower != NULL && compat_request_is_complete(lower->request);
    if (lower != NULL) {
        TAILQ_REMOVE(&watched, lower, link);
    }
    if (lower != NULL && !was_missed) {
        TAILQ_INSERT_TAIL(&watched, lower, link);
    }
    guard_leave(&has_mutex);
    if (was_missed) {
        lower->request->req_complete_cb = NULL;
        lower->request->req_complete_cb_data = NULL;
        messages_hold_polls(-1);
        end_lower(lower);
    }
}

void messages_forget(void)
{
    for (message_t *message = take_spare(); message != NULL; message = take_spare()) {
        OBJ_RELEASE(message);
    }
    TAILQ_INIT(&watched);
    (void)take_deferred();
    worklist_clear(&deferred_by_engine);
    locations_forget();
    messages_poller.pending = 0;
}
