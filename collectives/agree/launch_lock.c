#include "collectives/agree/launch_lock.h"

#include "runtime/util/lock.h"

#include <stdatomic.h>
#include <stddef.h>

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_LAUNCH_QUEUE);
static lock_request_t *requests;
static const lock_request_t *holder;
static bool in_use;
static _Atomic uint64_t logical_time;

uint64_t launch_lock_clock(void)
{
    return atomic_load_explicit(&logical_time, memory_order_relaxed);
}

static bool is_oldest(const lock_request_t *request)
{
    for (const lock_request_t *other = requests; other != NULL; other = other->next) {
        if (other->age < request->age ||
            (other->age == request->age && other->tie_break < request->tie_break)) {
            return false;
        }
    }
    return true;
}

static lock_status_t ask(lock_request_t *request, uint64_t age, uint64_t tie_break, bool early)
{
    ONC_LOCKED(&lock);
    request->early = early;
    if (!request->queued) {
        request->next = requests;
        request->queued = true;
        requests = request;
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
    lock_status_t status = request->held ? LOCK_HELD : in_use ? LOCK_IN_USE : LOCK_CONTESTED;
    if (status == LOCK_CONTESTED && holder != NULL && holder->early) {
        status = LOCK_RESERVED;
    }
    return status;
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
    lock_request_t **link = &requests;
    while (*link != request) {
        link = &(*link)->next;
    }
    *link = request->next;
    request->queued = false;
}
