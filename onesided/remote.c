/* Each target has a queue of batches, of which the last gathers accesses until it can leave. */
#include "onesided/remote.h"

#include "onesided/batch.h"

enum {
    /* To one target. This bounds the memory for messages, and the queues that the PML searches. */
    MOST_IN_FLIGHT = 4
};

static bool has_batches(const backlog_t *backlog)
{
    return backlog->in_flight > 0 || !TAILQ_EMPTY(&backlog->waiting);
}

/* NULL if out of memory. */
static access_batch_t *batch_for(window_t *window, backlog_t *backlog, const access_t *access)
{
    access_batch_t *batch = TAILQ_LAST(&backlog->waiting, batch_list);
    if (batch != NULL && batch_takes(batch, access)) {
        return batch;
    }
    batch = batch_new();
    if (batch == NULL) {
        return NULL;
    }
    if (!has_batches(backlog)) {
        LIST_INSERT_HEAD(&window->with_batches, backlog, among_batched);
        window_attend(window, 1);
    }
    TAILQ_INSERT_TAIL(&backlog->waiting, batch, link);
    return batch;
}

int remote_start(window_t *window, access_t *access, block_t target)
{
    backlog_t *backlog = window_backlog(window, access->call.rank);
    int error = backlog != NULL ? batch_prepare(access, target, backlog) : MPI_ERR_NO_MEM;
    if (error != MPI_SUCCESS) {
        return error;
    }
    access_batch_t *batch = batch_for(window, backlog, access);
    if (batch == NULL) {
        return MPI_ERR_NO_MEM;
    }
    backlog->fetches += call_fetches(&access->call);
    batch_add(window, batch, access);
    /* A long epoch moves as it goes. */
    if (batch_is_full(batch)) {
        opal_progress();
    }
    return MPI_SUCCESS;
}

static int advance(window_t *window, backlog_t *backlog)
{
    int answered = 0;
    access_batch_t *batch = NULL;
    while ((batch = TAILQ_FIRST(&backlog->sent)) != NULL && batch_is_answered(batch)) {
        TAILQ_REMOVE(&backlog->sent, batch, link);
        if (batch_is_declined(batch, backlog)) {
            TAILQ_INSERT_TAIL(&backlog->packing, batch, link);
            batch_pack(batch, backlog);
            continue;
        }
        backlog->in_flight--;
        backlog->fetches -= batch->fetches;
        answered += (int)batch->count;
        batch_end(window, batch);
    }
    while (backlog->in_flight < MOST_IN_FLIGHT &&
           (batch = TAILQ_FIRST(&backlog->waiting)) != NULL && batch_may_be_read(batch)) {
        TAILQ_REMOVE(&backlog->waiting, batch, link);
        TAILQ_INSERT_TAIL(&backlog->packing, batch, link);
        backlog->in_flight++;
        batch_pack(batch, backlog);
    }
    while ((batch = TAILQ_FIRST(&backlog->packing)) != NULL && batch_is_packed(batch)) {
        TAILQ_REMOVE(&backlog->packing, batch, link);
        TAILQ_INSERT_TAIL(&backlog->sent, batch, link);
        batch_send(window, batch, backlog->rank);
    }
    return answered;
}

int remote_poll(window_t *window)
{
    int answered = 0;
    /* The PML may make progress while it sends. */
    if (window->is_in_remote_poll) {
        return 0;
    }
    window->is_in_remote_poll = true;
    for (backlog_t *backlog = LIST_FIRST(&window->with_batches), *next = NULL; backlog != NULL;
         backlog = next) {
        next = LIST_NEXT(backlog, among_batched);
        answered += advance(window, backlog);
        if (!has_batches(backlog)) {
            LIST_REMOVE(backlog, among_batched);
            window_attend(window, -1);
        }
    }
    window->is_in_remote_poll = false;
    return answered;
}

bool remote_is_pending(const window_t *window, int rank)
{
    const backlog_t *backlog = window_find_backlog(window, rank);
    return backlog != NULL && has_batches(backlog);
}

/* The batches that are still unread are the last ones. False if one must wait for the GPU. */
static bool set_aside(backlog_t *backlog)
{
    access_batch_t *first = NULL;
    for (access_batch_t *batch = TAILQ_LAST(&backlog->waiting, batch_list);
         batch != NULL && batch->unread != NULL; batch = TAILQ_PREV(batch, batch_list, link)) {
        first = batch;
    }
    for (; first != NULL && batch_may_be_read(first); first = TAILQ_NEXT(first, link)) {
        batch_set_aside(first);
    }
    return first == NULL;
}

static bool completes(backlog_t *backlog, bool locally)
{
    return locally ? backlog->fetches == 0 && TAILQ_EMPTY(&backlog->packing) && set_aside(backlog)
                   : !has_batches(backlog);
}

static bool all_complete(window_t *window, int rank, bool locally)
{
    if (rank != ALL_RANKS) {
        backlog_t *backlog = window_find_backlog(window, rank);
        return backlog == NULL || completes(backlog, locally);
    }
    backlog_t *backlog = LIST_FIRST(&window->with_batches);
    while (backlog != NULL && completes(backlog, locally)) {
        backlog = LIST_NEXT(backlog, among_batched);
    }
    return backlog == NULL;
}

void remote_await(window_t *window, int rank, bool locally)
{
    for (remote_poll(window); !all_complete(window, rank, locally); remote_poll(window)) {
        opal_progress();
    }
}
