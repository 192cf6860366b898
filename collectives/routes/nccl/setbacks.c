#include "collectives/routes/nccl/setbacks.h"

#include "runtime/util/clock.h"

#include <stdatomic.h>

enum {
    MOST_SETBACKS = 256
};

static const uint64_t memory_span = 600 * SECOND;

/* A reader that sees half of a new entry only stages one call more or fewer. */
static struct {
    _Atomic uint64_t subject, forgotten_at;
} setbacks[MOST_SETBACKS];

static _Atomic uint64_t noted;

void setbacks_note(uint64_t subject, uint64_t now)
{
    uint64_t next = noted++ % MOST_SETBACKS;
    setbacks[next].subject = subject;
    setbacks[next].forgotten_at = now + memory_span;
}

unsigned setbacks_count(uint64_t subject, uint64_t now)
{
    unsigned count = 0;
    for (uint64_t i = 0; i < noted && i < MOST_SETBACKS; i++) {
        count += setbacks[i].subject == subject && now < setbacks[i].forgotten_at ? 1 : 0;
    }
    return count;
}

bool setbacks_exist(void)
{
    return noted > 0;
}
