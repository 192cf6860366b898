#include "collectives/agree/launch_lock.h"

#include "runtime/util/lock.h"

#include <stdatomic.h>
#include <stddef.h>

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_LAUNCH_QUEUE);
static LIST_HEAD(, lock_request) requests;
static const lock_request_t *holder;
static bool in_use;
static _Atomic uint64_t logical_time;

uint64_t launch_lock_clock(void)
{
    return atomic_load_explicit(&logical_time, memory_order_relaxed);
}

static bool is_oldest(const lock_request_t *request)
{
    for (const lock_request_t *other = LIST_FIRST(&requests); other != NULL;
         other = LIST_NEXT(other, link)) {
        if (other->age < request->age ||
            (other->age == request->age && other->tie_break < request->tie_break)) {
            return false;
        }
    }
    return true;
}

static lock_status_t ask(lock_request_t *request, uint64_t age, uint64_t tie_break, bool reserves)
{
    ONC_LOCKED(&lock);
    request->reserved = reserves;
    if (!request->queued) {
        LIST_INSERT_HEAD(&requests, request, link);
        request->queued = true;
    }
    request->age = age;
    request->tie_break = tie_break;
    if (logical_time <= age) {
        logical_time = age + 1;
    }
    if (holder == NULL && is_oldest(request)) {
        holder = request;
    }
    request->held = holder == request;
    if (request->held) {
        return LOCK_HELD;
    }
    if (in_use) {
        return LOCK_IN_USE;
    }
    return holder != NULL && holder->reserved ? LOCK_RESERVED : LOCK_CONTESTED;
}

lock_status_t launch_lock_request(lock_request_t *request, uint64_t age, uint64_t tie_break)
{
    return ask(request, age, tie_break, false);
}

void launch_lock_reserve(lock_request_t *request, uint64_t age, uint64_t tie_break)
{
    ask(request, age, tie_break, true);
}

void launch_lock_yield(lock_request_t *request)
{
    if (request->held) {
        ONC_LOCKED(&lock);
        INVARIANT(holder == request);
        holder = NULL;
        in_use = false;
        request->held = false;
    }
}

void launch_lock_use(lock_request_t *request)
{
    if (request->held) {
        ONC_LOCKED(&lock);
        INVARIANT(holder == request);
        in_use = true;
    }
}

void launch_lock_release(lock_request_t *request)
{
    if (!request->queued) {
        return;
    }
    launch_lock_yield(request);
    ONC_LOCKED(&lock);
    LIST_REMOVE(request, link);
    request->queued = false;
}
