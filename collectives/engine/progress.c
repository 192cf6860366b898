#include "collectives/engine/progress.h"

#include "collectives/agree/call_queue.h"
#include "collectives/engine/selection.h"
#include "compat/lifetime.h"
#include "compat/request.h"
#include "runtime/progress/background.h"
#include "runtime/progress/progress.h"
#include "runtime/util/clock.h"

#include "opal/runtime/opal_progress.h"

#include <sys/param.h>

enum {
    POLLS_PER_PROGRESS = 512
};

static const uint64_t shortest_sleep = 20 * MICROSECOND;
static const uint64_t longest_sleep = MILLISECOND;
static const uint64_t time_to_park = 100 * MILLISECOND;

static int progress(void);

/* A request is listed once it is first in its channel's queue, so those behind it cost nothing. */
static worklist_t requests;
static onc_poller_t poller = {.poll = progress};
static atomic_bool has_started; /* a request, since the background thread last looked */
static _Thread_local bool is_background;
static atomic_bool stops_at_finalize;
static atomic_bool progressed; /* within an MPI call, since the background thread last looked */

/* Followers pause longer, so as not to slow a leader on this core's other hardware thread. */
static void relax(bool leads)
{
    for (int pauses = leads ? 1 : 2; pauses > 0; pauses--) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

/* Many programs, such as mpi4py's, ask for MPI_THREAD_MULTIPLE but call from one thread. */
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

/* If a second thread does turn up, its call may have to be staged, which strict mode forbids. */
static concurrency_t expected_concurrency(void)
{
    if (opal_using_threads()) {
        return has_one_caller() && poller.pending == 0 && !settings.strict ? CONCURRENCY_UNLIKELY
                                                                           : CONCURRENCY_LIKELY;
    }
    return poller.pending == 0 ? CONCURRENCY_NONE : CONCURRENCY_LIKELY;
}

int engine_run(operation_t *op)
{
    operation_begin(op, expected_concurrency(), operation_serve);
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

/* An MPI call within a host function leaves the GPU's collectives to other threads. */
static bool may_advance(const operation_t *op)
{
    return (!op->coll.buffers.on_device && op->coll.start.gpu == NULL) || !onc_driver_forbidden();
}

static void complete(operation_t *op)
{
    onc_poller_release(&poller);
    op->complete(op);
}

static bool step_in_call(work_link_t *link, void *completed)
{
    operation_t *op = WORK_OF(link, operation_t, link);
    if (!may_advance(op) || operation_advance(op) != STATUS_DONE) {
        return false;
    }
    complete(op);
    ++*(int *)completed;
    return true;
}

static int progress(void)
{
    int completed = 0;
    if (is_background) {
        return 0;
    }
    atomic_store_explicit(&progressed, true, memory_order_relaxed);
    worklist_pass(&requests, step_in_call, &completed);
    return completed;
}

typedef struct {
    bool moved;
    onc_gpu_t *awaits_messages; /* the GPU of a request that does */
} background_pass_t;

static bool step_in_background(work_link_t *link, void *data)
{
    background_pass_t *pass = data;
    operation_t *op = WORK_OF(link, operation_t, link);
    pass->moved |= operation_advance_in_background(op);
    pass->awaits_messages =
        pass->awaits_messages != NULL ? pass->awaits_messages : operation_awaits_messages(op);
    return false;
}

/* UCX needs a context in any thread that may advance a device message. */
static bool receive_messages(onc_gpu_t *gpu)
{
    ONC_IN_CONTEXT(gpu);
    is_background = true;
    return compat_progress();
}

/*
 * The thread shares the rank's cores, so it sleeps between looks and never spins. Waking it would
 * slow a small request down, so it keeps looking for as long as requests keep coming.
 */
static uint64_t progress_in_background(void)
{
    static uint64_t pause, quiet;
    background_pass_t pass = {0};
    if (poller.pending > 0 && !atomic_exchange(&progressed, false)) {
        worklist_pass(&requests, step_in_background, &pass);
    }
    bool moved =
        (pass.awaits_messages != NULL && receive_messages(pass.awaits_messages)) || pass.moved;
    quiet = atomic_exchange(&has_started, false) || poller.pending > 0 ? 0 : quiet + pause;
    if (quiet >= time_to_park) {
        pause = 0;
        return ONC_UNTIL_WOKEN;
    }
    pause = moved || pause == 0 ? shortest_sleep : MIN(2 * pause, longest_sleep);
    return pause;
}

static onc_chore_t chore = {.run = progress_in_background};

/* The thread must have left Open MPI before that takes its transports down. */
static void stop_background(void)
{
    onc_chore_cancel(&chore);
    stops_at_finalize = false;
}

static void wake_background(void)
{
    if (settings.progress_thread) {
        if (!stops_at_finalize && !atomic_exchange(&stops_at_finalize, true)) {
            compat_at_finalize(stop_background);
        }
        call_queues_expect_thread();
        atomic_store_explicit(&has_started, true, memory_order_relaxed);
        onc_chore_wake(&chore);
    }
}

static void serve_request(ticket_t *ticket)
{
    operation_serve(ticket);
    worklist_add(&requests, &WORK_OF(ticket, operation_t, ticket)->link);
}

void engine_start(operation_t *op)
{
    concurrency_t concurrency = expected_concurrency();
    onc_poller_hold(&poller);
    if (op->coll.buffers.on_device) {
        wake_background();
    }
    if (!operation_begin(op, concurrency, serve_request)) {
        return;
    }
    if (operation_advance_in_start(op) == STATUS_DONE) {
        complete(op);
    } else {
        worklist_add(&requests, &op->link);
    }
}

void engine_stop(void)
{
    onc_chore_cancel(&chore);
    routes_stop();
    worklist_clear(&requests);
    poller.pending = 0;
}
