#include "messages/marks.h"

#include "runtime/cuda/order.h"
#include "runtime/cuda/settings.h"
#include "runtime/util/clock.h"

enum {
    /* Each takes an event, so a long burst of calls asks about them now and then. */
    MARKS_PER_QUESTION = 256
};

typedef struct mark_queue {
    struct mark_queue *next;
    onc_gpu_t *gpu;
    struct message_list marks;
    unsigned count, awaited;
    CUevent spares[MARKS_PER_QUESTION]; /* the runtime would lock its own for each */
    unsigned spare_count;
    uint64_t taken;
    uint64_t busy_through; /* the marks up to this number have been found not passed */
} mark_queue_t;

static mark_queue_t *queues;

static mark_queue_t *queue_of(onc_gpu_t *gpu)
{
    mark_queue_t *queue = queues;
    while (queue != NULL && queue->gpu != gpu) {
        queue = queue->next;
    }
    if (queue == NULL && (queue = malloc(sizeof *queue)) != NULL) {
        *queue = (mark_queue_t){.next = queues, .gpu = gpu};
        TAILQ_INIT(&queue->marks);
        queues = queue;
    }
    return queue;
}

bool mark_withdraw(message_t *message)
{
    mark_queue_t *queue = message->mark.queue;
    if (queue == NULL) {
        return false;
    }
    TAILQ_REMOVE(&queue->marks, message, mark.link);
    queue->count--;
    queue->awaited -= message->mark.is_awaited;
    message->mark.queue = NULL;
    if (message->mark.event.handle != NULL && queue->spare_count < MARKS_PER_QUESTION) {
        queue->spares[queue->spare_count++] = message->mark.event.handle;
        message->mark.event.handle = NULL;
    }
    onc_event_clear(&message->mark.event);
    return true;
}

void mark_drop(message_t *message)
{
    GUARDED;
    mark_withdraw(message);
}

static void pass(mark_queue_t *queue, message_t *message, CUresult result)
{
    mark_withdraw(message);
    message->mark.result = result;
    if (message->observation.begin_ns != 0 && message->mark.number <= queue->busy_through) {
        message->observation.waited_ns = clock_now() - message->observation.begin_ns;
    }
    if (message->mark.passed != NULL) {
        message->mark.passed(message);
    }
}

/* False if that mark has not been passed. */
static bool pass_through(mark_queue_t *queue, message_t *last)
{
    CUresult result = onc_event_poll(&last->mark.event);
    for (bool is_over = result == CUDA_ERROR_NOT_READY; !is_over;) {
        message_t *first = TAILQ_FIRST(&queue->marks);
        is_over = first == last;
        pass(queue, first, result);
    }
    return result != CUDA_ERROR_NOT_READY;
}

/* While the GPU is busy, one question about the oldest mark is enough. */
static void settle(mark_queue_t *queue)
{
    for (message_t *oldest = NULL; (oldest = TAILQ_FIRST(&queue->marks)) != NULL;) {
        bool was_busy = oldest->mark.number <= queue->busy_through;
        bool is_alone = TAILQ_NEXT(oldest, mark.link) == NULL;
        if (!was_busy && !is_alone &&
            pass_through(queue, TAILQ_LAST(&queue->marks, message_list))) {
            return;
        }
        if (!pass_through(queue, oldest)) {
            queue->busy_through = queue->taken;
            return;
        }
        if (was_busy && !is_alone && pass_through(queue, TAILQ_LAST(&queue->marks, message_list))) {
            return;
        }
    }
}

void mark_take(message_t *message, bool asks_first)
{
    if (onc_cuda_settings.wait_for == ONC_WAIT_FOR_NONE) {
        return;
    }
    mark_queue_t *queue = queue_of(message->gpu);
    if (queue == NULL) {
        message->mark.result = CUDA_ERROR_OUT_OF_MEMORY;
        return;
    }

    onc_event_t *event = &message->mark.event;
    if (asks_first && queue->count == 0) {
        message->mark.result = onc_order_mark(event, message->gpu);
        queue->busy_through = queue->taken + (event->handle != NULL);
    } else {
        bool has_spare = queue->spare_count > 0;
        *event = (onc_event_t){message->gpu,
                               .handle = has_spare ? queue->spares[--queue->spare_count] : NULL};
        message->mark.result = onc_order_record(event, message->gpu);
    }
    if (message->mark.result != CUDA_SUCCESS || message->mark.event.handle == NULL) {
        onc_event_clear(&message->mark.event);
        return;
    }
    message->mark.queue = queue;
    message->mark.number = ++queue->taken;
    TAILQ_INSERT_TAIL(&queue->marks, message, mark.link);
    if (++queue->count % MARKS_PER_QUESTION == 0) {
        settle(queue);
    }
}

void mark_await(message_t *message, message_fn passed)
{
    if (!mark_is_passed(message)) {
        message->mark.queue->awaited += !message->mark.is_awaited;
        message->mark.is_awaited = true;
        message->mark.passed = passed;
    } else if (passed != NULL) {
        passed(message);
    }
}

bool mark_ask(message_t *message)
{
    GUARDED;
    if (!mark_is_passed(message)) {
        settle(message->mark.queue);
    }
    return mark_is_passed(message);
}

/* A receive that has no message yet asks once, which usually saves asking after the match. */
bool marks_settle(void)
{
    bool are_left = false;
    for (mark_queue_t *queue = queues; queue != NULL; queue = queue->next) {
        if (queue->awaited > 0 || (queue->count > 0 && queue->busy_through < queue->taken)) {
            settle(queue);
        }
        are_left |= queue->awaited > 0;
    }
    return are_left;
}

void marks_stop(void)
{
    while (queues != NULL) {
        mark_queue_t *queue = queues;
        while (!TAILQ_EMPTY(&queue->marks)) {
            mark_withdraw(TAILQ_FIRST(&queue->marks));
        }
        while (queue->spare_count > 0) {
            onc_event_clear(
                &(onc_event_t){queue->gpu, .handle = queue->spares[--queue->spare_count]});
        }
        queues = queue->next;
        free(queue);
    }
}
