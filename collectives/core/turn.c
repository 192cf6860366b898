#include "collectives/core/turn.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static claim_t *claims;
static const claim_t *holder;
static bool in_use;
static _Atomic uint64_t logical_time;

uint64_t turn_clock(void)
{
    return atomic_load_explicit(&logical_time, memory_order_relaxed);
}

static bool is_oldest(const claim_t *claim)
{
    for (const claim_t *other = claims; other != NULL; other = other->next) {
        if (other->age < claim->age ||
            (other->age == claim->age && other->tie_break < claim->tie_break)) {
            return false;
        }
    }
    return true;
}

turn_status_t turn_request(claim_t *claim, uint64_t age, uint64_t tie_break)
{
    pthread_mutex_lock(&lock);
    if (!claim->queued) {
        claim->next = claims;
        claim->queued = true;
        claims = claim;
    }
    claim->age = age;
    claim->tie_break = tie_break;
    if (logical_time <= age) {
        logical_time = age + 1;
    }
    if (holder == NULL && is_oldest(claim)) {
        holder = claim;
    }
    claim->held = holder == claim;
    turn_status_t status = claim->held ? TURN_HELD : in_use ? TURN_IN_USE : TURN_CONTESTED;
    pthread_mutex_unlock(&lock);
    return status;
}

void turn_yield(claim_t *claim)
{
    if (claim->held) {
        pthread_mutex_lock(&lock);
        holder = NULL;
        in_use = false;
        claim->held = false;
        pthread_mutex_unlock(&lock);
    }
}

void turn_use(claim_t *claim)
{
    if (claim->held) {
        pthread_mutex_lock(&lock);
        in_use = true;
        pthread_mutex_unlock(&lock);
    }
}

void turn_release(claim_t *claim)
{
    if (!claim->queued) {
        return;
    }
    turn_yield(claim);
    pthread_mutex_lock(&lock);
    claim_t **link = &claims;
    while (*link != claim) {
        link = &(*link)->next;
    }
    *link = claim->next;
    claim->queued = false;
    pthread_mutex_unlock(&lock);
}
