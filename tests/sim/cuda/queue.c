/* Worker threads run work late. A caller that waits runs it at once, since it cannot tell. */
#include "tests/sim/cuda/queue.h"

#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/processors.h"

#include <limits.h>
#include <stdlib.h>
#include <time.h>

enum {
    NS_PER_S = 1000000000
};

static work_t *queue;
static work_t **queue_end = &queue;
static uint64_t last_ticket;
static int idle_workers;
static pthread_cond_t work_available = PTHREAD_COND_INITIALIZER;
static pthread_cond_t work_finished = PTHREAD_COND_INITIALIZER;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static unsigned seed;

static long longest_delay_us(void)
{
    static long longest_us = -1;
    if (longest_us < 0) {
        longest_us = sim_setting("ONC_SIM_DELAY_US", 100, INT_MAX);
        seed = (unsigned)sim_setting("ONC_SIM_SEED", 1, INT_MAX) * 65537U + sim_world_rank();
    }
    return longest_us;
}

static int64_t random_delay_ns(void)
{
    const long longest_us = longest_delay_us();
    return rand_r(&seed) % (longest_us + 1) * 1000;
}

static bool follows(const work_t *later, const work_t *earlier)
{
    const stream_t *mine = &later->stream, *theirs = &earlier->stream;
    if ((later->after == earlier->ticket && !later->whole_context) ||
        (later->serial && earlier->serial)) {
        return true;
    }
    if (mine->context != theirs->context) {
        return false;
    }
    if (later->whole_context && (later->after == 0 || earlier->ticket < later->after)) {
        return true;
    }
    if ((later->needs_processors && earlier->holds_processors) ||
        (later->shares_channel && earlier->blocks_channel)) {
        return true;
    }
    const bool legacy = mine->handle == CU_STREAM_LEGACY || theirs->handle == CU_STREAM_LEGACY;
    return (earlier->barrier && mine->handle) || (mine->handle && mine->handle == theirs->handle) ||
           (legacy && mine->blocking && theirs->blocking);
}

/* The first work from `from` on that holds `work` up. */
static work_t *blocker(const work_t *work, work_t *from)
{
    for (; from && from->ticket < work->ticket; from = from->next) {
        if (follows(work, from)) {
            return from;
        }
    }
    return NULL;
}

static bool ready(const work_t *work)
{
    return !work->running && !blocker(work, queue);
}

static void unlink_work(const work_t *work)
{
    work_t **link = &queue;
    while (*link != work) {
        link = &(*link)->next;
    }
    *link = work->next;
    if (!work->next) {
        queue_end = link;
    }
}

static void wake_worker(void);

static void run(work_t *work)
{
    CUcontext context = work->stream.context;
    const bool wanted = work->task.run && context->sticky == CUDA_SUCCESS;
    work->running = true;
    if (wanted && (queue != work || work->next)) {
        wake_worker(); /* this may block, and other streams must go on */
    }
    pthread_mutex_unlock(&sim_lock);
    sim_inside_task = true;
    const CUresult result = wanted ? sim_processors_run(work) : CUDA_SUCCESS;
    if (work->task.release) {
        work->task.release(work->task.data);
    }
    sim_inside_task = false;
    pthread_mutex_lock(&sim_lock);
    if (context->sticky == CUDA_SUCCESS) {
        context->sticky = result;
    }

    unlink_work(work);
    free(work);
    pthread_cond_broadcast(&work_finished);
}

/* Work's delay starts when it is first seen to be ready. */
static work_t *next_due(void)
{
    work_t *first = NULL;
    /* Most work in a long queue follows what is just before it, which saves a search. */
    for (work_t *work = queue, *before = NULL; work; before = work, work = work->next) {
        if ((before && follows(work, before)) || !ready(work)) {
            continue;
        }
        if (work->due_ns == 0) {
            work->due_ns = now_ns() + random_delay_ns();
        }
        if (!first || work->due_ns < first->due_ns) {
            first = work;
        }
    }
    return first;
}

static void *worker(void *unused)
{
    pthread_setname_np(pthread_self(), "simulator");
    pthread_mutex_lock(&sim_lock);
    for (;;) {
        work_t *work = next_due();
        if (!work) {
            pthread_cond_wait(&work_available, &sim_lock);
        } else if (work->due_ns > now_ns()) {
            const struct timespec due = {work->due_ns / NS_PER_S, work->due_ns % NS_PER_S};
            pthread_cond_timedwait(&work_available, &sim_lock, &due);
        } else {
            idle_workers--;
            run(work);
            idle_workers++;
        }
    }
    return unused;
}

static void wake_worker(void)
{
    if (idle_workers > 0) {
        pthread_cond_signal(&work_available);
        return;
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker, NULL) != 0) {
        onc_sim_abort("cannot start a worker thread");
    }
    pthread_detach(thread);
    idle_workers++;
}

static void find_stalls(work_t *work)
{
    static uint64_t last_that_matters;
    for (const work_t *earlier = queue; earlier && earlier->ticket <= last_that_matters;
         earlier = earlier->next) {
        if (earlier->stream.context == work->stream.context) {
            work->is_stalled |= earlier->holds_processors && work->needs_processors;
            work->blocks_channel |=
                earlier->is_stalled && earlier->stream.handle == work->stream.handle;
        }
    }
    last_that_matters =
        work->holds_processors || work->is_stalled ? work->ticket : last_that_matters;
}

uint64_t sim_enqueue(work_t work)
{
    if (sim_capture_takes(&work)) {
        return last_ticket + 1;
    }
    if (!work.task.run && !work.task.release && longest_delay_us() == 0 &&
        sim_query(work) == CUDA_SUCCESS) {
        return ++last_ticket;
    }
    work_t *queued = onc_sim_calloc(sizeof *queued);
    *queued = work;
    queued->ticket = ++last_ticket;
    find_stalls(queued);
    *queue_end = queued;
    queue_end = &queued->next;
    if (ready(queued)) {
        wake_worker();
    }
    return last_ticket;
}

CUresult sim_query(work_t place)
{
    place.ticket = last_ticket + 1;
    return blocker(&place, queue) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult sim_wait(work_t place)
{
    place.ticket = last_ticket + 1;
    for (work_t *work; (work = blocker(&place, queue));) {
        if (!ready(work)) {
            pthread_cond_wait(&work_finished, &sim_lock);
            continue;
        }
        run(work);
        if (queue) {
            wake_worker();
        }
    }
    return place.stream.context->sticky;
}

CUresult sim_wait_for_context(CUcontext context)
{
    onc_sim_count(SIM_CONTEXT_WAITERS, 1);
    const CUresult result = sim_wait((work_t){.stream.context = context, .whole_context = true});
    onc_sim_count(SIM_CONTEXT_WAITERS, -1);
    return result;
}

CUresult sim_wait_exclusively(CUcontext context)
{
    context->exclusive_waiters++;
    const CUresult result = sim_wait_for_context(context);
    context->exclusive_waiters--;
    pthread_cond_broadcast(&work_finished);
    return result;
}

void sim_wait_for_exclusive_waiters(CUcontext context)
{
    while (context->exclusive_waiters > 0) {
        pthread_cond_wait(&work_finished, &sim_lock);
    }
}

uint64_t sim_last_ticket(void)
{
    return last_ticket;
}
