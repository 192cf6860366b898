#include "collectives/routes/peer/verdicts.h"

enum {
    PLACES = 61,
    VERDICT_BITS = 2
};

/* Each word has a hash, and below it the verdict. */
static _Atomic uint64_t words[PLACES];

verdict_t verdict_on(uint64_t contexts)
{
    uint64_t rest = words[contexts % PLACES] ^ contexts << VERDICT_BITS;
    return rest >> VERDICT_BITS == 0 ? (verdict_t)rest : VERDICT_UNKNOWN;
}

void verdict_note(uint64_t contexts, verdict_t verdict)
{
    words[contexts % PLACES] = contexts << VERDICT_BITS | verdict;
}
