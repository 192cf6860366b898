/*
 * The launch lock gives one collective at a time the use of this process's device scratch and NCCL.
 *
 * A collective runs only once it holds the lock on all of its ranks, so NCCL sees one launch order
 * however the application interleaves communicators. Ranks agree on whether all hold it; if not,
 * they yield it and try again. Every process prefers the oldest request, so that one gets through.
 */
#ifndef ONC_AGREE_LAUNCH_LOCK_H
#define ONC_AGREE_LAUNCH_LOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* Starts out zeroed. */
typedef struct lock_request {
    LIST_ENTRY(lock_request) link;
    uint64_t age, tie_break; /* the same on all ranks */
    bool queued, held, reserved;
} lock_request_t;

typedef enum {
    LOCK_HELD,
    LOCK_CONTESTED, /* tell the other ranks: the rival may be waiting for their locks */
    LOCK_RESERVED,  /* the same, but the rival holds it until all its ranks have arrived */
    LOCK_IN_USE     /* wait: the holder has it on all its ranks, and will finish */
} lock_status_t;

/* A logical clock. The largest of the ranks' readings is a request's age. */
uint64_t launch_lock_clock(void);

/* Call it only once every rank has arrived. */
lock_status_t launch_lock_request(lock_request_t *request, uint64_t age, uint64_t tie_break);

/*
 * The same before that, which saves an agreement. The late ranks may be waiting for a rival, so
 * whoever keeps finding LOCK_RESERVED must do without the lock in the end.
 */
void launch_lock_reserve(lock_request_t *request, uint64_t age, uint64_t tie_break);

/* Lets go of the lock, if held, but keeps the request's place in the queue. */
void launch_lock_yield(lock_request_t *request);

/* Notes that all ranks hold theirs. */
void launch_lock_use(lock_request_t *request);

/* Lets go of the lock and leaves the queue. */
void launch_lock_release(lock_request_t *request);

#endif
