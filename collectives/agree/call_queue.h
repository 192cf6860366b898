/* The calls of a channel that are under way. They use it one at a time, in the order of starts. */
#ifndef ONC_AGREE_CALL_QUEUE_H
#define ONC_AGREE_CALL_QUEUE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct ticket {
    struct ticket *next;
    /* Called by whoever leaves the queue just ahead of this ticket, perhaps on another thread. */
    void (*serve)(struct ticket *ticket);
} ticket_t;

/* Starts out zeroed. */
typedef struct {
    ticket_t *_Atomic head;
    ticket_t *tail;
} call_queue_t;

static inline bool call_queue_is_empty(const call_queue_t *queue)
{
    return atomic_load_explicit(&queue->head, memory_order_acquire) == NULL;
}

/* Before a thread of ours starts to use the queues of a program that has none of its own. */
void call_queues_expect_thread(void);

/* True if the ticket is first; then nobody calls its `serve`. */
bool call_queue_join(call_queue_t *queue, ticket_t *ticket);

/* Removes the first ticket, and returns the one that is first now, or NULL. */
ticket_t *call_queue_leave(call_queue_t *queue);

#endif
