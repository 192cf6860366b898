#include "messages/unclaimed.h"

#include "messages/direct.h"
#include "runtime/util/clock.h"

#include <sys/param.h>

/* A rank that has receives of its own to wait for loses little by giving its neighbours longer. */
static const uint64_t timeout_in_exchange = 200 * MICROSECOND;
static const uint64_t nanoseconds_per_search_step = 5;

static struct message_list unclaimed = TAILQ_HEAD_INITIALIZER(unclaimed);
static unsigned added;         /* since there were none */
static uint64_t waiting_since; /* for a receiver to answer one */

void unclaimed_add(message_t *message)
{
    added = TAILQ_EMPTY(&unclaimed) ? 1 : added + 1;
    waiting_since = 0;
    direct_move_to(message, &unclaimed);
}

void unclaimed_note_reply(void)
{
    waiting_since = 0;
}

/*
 * pml/ob1 searches all of a rank's posted receives for each message that is sent again, so a rank
 * that has posted many gets as long as that would take. Time in which the transport was full does
 * not count, since the data would only have queued there.
 */
static bool is_overdue(const neighbour_t *receiver, uint64_t now, uint64_t timeout)
{
    uint64_t steps = (uint64_t)receiver->awaited * receiver->mailbox->posted_receives;
    return now >= MAX(waiting_since, receiver->congested_at) + timeout +
                      steps * nanoseconds_per_search_step;
}

void unclaimed_take_back(uint64_t now, void (*resend)(message_t *message, bool was_alone))
{
    if (TAILQ_EMPTY(&unclaimed)) {
        return;
    }
    waiting_since = waiting_since != 0 ? waiting_since : now;
    uint64_t timeout =
        (1 + added) * time_through_host + (burst.has_receives ? timeout_in_exchange : 0);
    if (now < waiting_since + timeout) {
        return;
    }
    for (message_t *message = TAILQ_FIRST(&unclaimed), *next = NULL; message != NULL;
         message = next) {
        uint32_t ready = DATA_READY;
        next = TAILQ_NEXT(message, direct.link);
        if (!is_overdue(message->neighbour, now, timeout)) {
            continue;
        }
        direct_move_to(message, NULL);
        if (atomic_compare_exchange_strong(&message->direct.descriptor->state, &ready,
                                           DATA_RESENT)) {
            resend(message, added == 1);
        }
    }
}
