#include "tests/mpi/support/test.h"

#include <string.h>

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

int random_below(uint64_t *state, int limit)
{
    return (int)(random_next(state) % (uint64_t)limit);
}

bool random_percent(uint64_t *state, int percent)
{
    return random_below(state, 100) < percent;
}

uint64_t random_fork(uint64_t seed, uint64_t label)
{
    uint64_t state = random_next(&seed) ^ label;
    return random_next(&state);
}

void random_fill(uint64_t seed, void *data, size_t bytes)
{
    char *next = data;
    uint64_t bits;
    for (; bytes >= sizeof bits; bytes -= sizeof bits, next += sizeof bits) {
        bits = random_next(&seed);
        memcpy(next, &bits, sizeof bits);
    }
    bits = random_next(&seed);
    memcpy(next, &bits, bytes);
}
