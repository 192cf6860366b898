#include "collectives/agree/call_queue.h"

#include "runtime/util/lock.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_CHANNEL);
static atomic_bool has_own_thread;

void call_queues_expect_thread(void)
{
    has_own_thread = true;
}

bool call_queue_join(call_queue_t *queue, ticket_t *ticket)
{
    bool threads = opal_using_threads() || has_own_thread;
    if (threads) {
        onc_lock(&lock);
    }
    bool first = call_queue_is_empty(queue);
    ticket->next = NULL;
    if (first) {
        atomic_store_explicit(&queue->head, ticket, memory_order_relaxed);
    } else {
        queue->tail->next = ticket;
    }
    queue->tail = ticket;
    if (threads) {
        onc_unlock(&lock);
    }
    return first;
}

ticket_t *call_queue_leave(call_queue_t *queue)
{
    bool threads = opal_using_threads() || has_own_thread;
    if (threads) {
        onc_lock(&lock);
    }
    ticket_t *next = atomic_load_explicit(&queue->head, memory_order_relaxed)->next;
    atomic_store_explicit(&queue->head, next, memory_order_release);
    if (threads) {
        onc_unlock(&lock);
    }
    return next;
}
