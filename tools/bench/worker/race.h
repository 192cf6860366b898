#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include "tools/bench/worker/entry.h"

typedef struct {
    entry_t *entries;
    int count;
} race_t;

/* Reads entries that are separated by slashes. */
race_t race_parse(char *text);

/* Spends about `budget_us` on each entry, and prints "result ID STATUS VALUE SAMPLES ROUTE". */
void race_run(race_t race, double budget_us);

#endif
