#include "collectives/engine/progress.h"

#include "collectives/engine/background.h"
#include "collectives/engine/selection.h"

#include "opal/runtime/opal_progress.h"

enum {
    POLLS_PER_PROGRESS = 512
};

/*
 * A request is pushed onto `started` once it is first in its channel's queue, so that those behind
 * it cost nothing. Whoever is progressing moves it to `running`.
 */
static operation_t *_Atomic started;
static operation_t *running;
static atomic_int under_way;
static atomic_flag progressing;
static atomic_bool registered;
static atomic_bool progressed; /* within an MPI call, since the background thread last looked */

/* All wait for the leader, which may be on this core's other hardware thread. */
static void relax(bool leads)
{
    for (int pauses = leads ? 1 : 2; pauses > 0; pauses--) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

/* Programs such as mpi4py's ask for MPI_THREAD_MULTIPLE, and then make every call from one thread.
 */
static bool has_one_caller(void)
{
    static _Thread_local bool counted;
    static atomic_int callers;
    if (!counted) {
        counted = true;
        callers++;
    }
    return callers == 1;
}

/* Unexpected company may have to be staged, which strict mode forbids. */
static company_t find_company(void)
{
    if (opal_using_threads()) {
        return has_one_caller() && under_way == 0 && !settings.strict ? COMPANY_UNLIKELY
                                                                      : COMPANY_LIKELY;
    }
    return under_way == 0 ? COMPANY_NONE : COMPANY_LIKELY;
}

static void serve_blocking(ticket_t *ticket)
{
    operation_serve(ticket);
}

int engine_run(operation_t *op)
{
    operation_begin(op, find_company(), serve_blocking);
    status_t status = operation_poll(op);
    for (unsigned polls = 1; status == STATUS_AGAIN; polls++) {
        /* A call to opal_progress is long enough to be noticed at the end of a small collective. */
        if (!op->coll.start.waits_in_memory || opal_progress_yield_when_idle ||
            polls % POLLS_PER_PROGRESS == 0) {
            opal_progress();
            status = operation_advance(op);
        } else {
            relax(control_leads(channel_control(op->coll.channel)));
            status = operation_poll(op);
        }
    }
    return op->coll.start.error;
}

/* Oldest first. `end` is the last link of `running`. */
static void append_started(operation_t **end)
{
    operation_t *next = NULL;
    for (operation_t *op = atomic_exchange(&started, NULL); op != NULL; op = next) {
        next = op->next;
        op->next = *end;
        *end = op;
    }
}

/* An MPI call within a host function leaves the GPU's collectives to other threads. */
static bool may_advance(const operation_t *op)
{
    return (!op->coll.buffers.on_device && op->coll.start.gpu == NULL) || !onc_driver_forbidden();
}

/* One pass over the requests; `step` returns true for one that has ended. */
static inline void for_each_running(bool (*step)(operation_t *op, int *count), int *count)
{
    /* Steps send messages, which may call this again. */
    if (atomic_flag_test_and_set(&progressing)) {
        return;
    }
    for (operation_t **link = &running;;) {
        /* One pass thus takes a channel's queue as far as it can go. */
        if (*link == NULL && started != NULL) {
            append_started(link);
        }
        operation_t *op = *link;
        if (op == NULL) {
            break;
        }
        if (step(op, count)) {
            *link = op->next;
            under_way--;
            op->complete(op);
        } else {
            link = &op->next;
        }
    }
    atomic_flag_clear_explicit(&progressing, memory_order_release);
}

static bool step_in_call(operation_t *op, int *completed)
{
    bool done = may_advance(op) && operation_advance(op) == STATUS_DONE;
    *completed += done;
    return done;
}

static int progress(void)
{
    int completed = 0;
    if (under_way != 0) {
        atomic_store_explicit(&progressed, true, memory_order_relaxed);
        for_each_running(step_in_call, &completed);
    }
    return completed;
}

static bool step_in_background(operation_t *op, int *moved)
{
    *moved += operation_advance_in_background(op);
    return false;
}

static background_news_t progress_in_background(void)
{
    int moved = 0;
    if (under_way == 0) {
        return BACKGROUND_NO_REQUESTS;
    }
    if (!atomic_exchange(&progressed, false)) {
        for_each_running(step_in_background, &moved);
    }
    return moved > 0 ? BACKGROUND_MOVED : BACKGROUND_WAITING;
}

static void schedule(operation_t *op)
{
    op->next = started;
    while (!atomic_compare_exchange_weak(&started, &op->next, op)) {
    }
}

static void serve_request(ticket_t *ticket)
{
    schedule(operation_serve(ticket));
}

void engine_start(operation_t *op)
{
    company_t company = find_company();
    if (!registered && !atomic_exchange(&registered, true)) {
        opal_progress_register(progress);
    }
    under_way++;
    if (op->coll.buffers.on_device) {
        background_wake(progress_in_background);
    }
    if (!operation_begin(op, company, serve_request)) {
        return;
    }
    if (operation_advance_in_start(op) == STATUS_DONE) {
        under_way--;
        op->complete(op);
    } else {
        schedule(op);
    }
}

void engine_stop(void)
{
    background_stop();
    if (atomic_exchange(&registered, false)) {
        opal_progress_unregister(progress);
    }
    routes_stop();
    started = NULL;
    running = NULL;
    under_way = 0;
}
