/*
 * One collective from its start to its end. The blocking, nonblocking and persistent forms differ
 * only in who calls operation_advance.
 */
#ifndef ONC_ENGINE_OPERATION_H
#define ONC_ENGINE_OPERATION_H

#include "collectives/engine/state.h"

void operation_open(operation_t *op, const call_t *call, const buffers_t *buffers,
                    channel_t *channel);

/* Whether another collective is under way in this process, or can start meanwhile. */
typedef enum {
    CONCURRENCY_NONE,
    CONCURRENCY_UNLIKELY, /* threads are allowed, but only one has made such calls so far */
    CONCURRENCY_LIKELY
} concurrency_t;

/*
 * On the application's thread. A persistent operation may begin again once it has ended.
 *
 * Returns false if it is queued behind earlier calls. Advancing it is then pointless until the last
 * of those calls `serve`, which must be or call operation_serve.
 */
bool operation_begin(operation_t *op, concurrency_t concurrency, void (*serve)(ticket_t *ticket));
void operation_serve(ticket_t *ticket);

/* STATUS_AGAIN, or STATUS_DONE with an MPI error code in coll.start.error. */
status_t operation_advance(operation_t *op);

/* The same without the watchdog, whose look at the clock would slow a tight loop. */
status_t operation_poll(operation_t *op);

/* The same, for the first time, inside the call that starts a request. */
status_t operation_advance_in_start(operation_t *op);

/* Advances it as far as the background thread may, so never to its end. True if it has moved. */
bool operation_advance_in_background(operation_t *op);

/* Its GPU, if that thread could advance it further by running Open MPI's progress loop; or NULL. */
onc_gpu_t *operation_awaits_messages(const operation_t *op);

#endif
