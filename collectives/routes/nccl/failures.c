#include "collectives/routes/nccl/failures.h"

#include "runtime/util/clock.h"

#include <stdatomic.h>

enum {
    MOST_FAILURES = 256
};

static const uint64_t time_remembered = 600 * SECOND;

/* A reader that sees half of a new entry only stages one call more or fewer. */
static struct {
    _Atomic uint64_t subject, forgotten_at;
} failures[MOST_FAILURES];

static _Atomic uint64_t noted;

void nccl_failures_note(uint64_t subject, uint64_t now)
{
    uint64_t next = noted++ % MOST_FAILURES;
    failures[next].subject = subject;
    failures[next].forgotten_at = now + time_remembered;
}

unsigned nccl_failures_count(uint64_t subject, uint64_t now)
{
    unsigned count = 0;
    for (uint64_t i = 0; i < noted && i < MOST_FAILURES; i++) {
        count += failures[i].subject == subject && now < failures[i].forgotten_at ? 1 : 0;
    }
    return count;
}

bool nccl_failures_exist(void)
{
    return noted > 0;
}
