/* Asks the plug-in, through MPI_T, which way a call went. */
#ifndef BENCH_ROUTES_H
#define BENCH_ROUTES_H

#include "tools/bench/worker/entry.h"

/* The path of the library that the plug-ins share, of any release; NULL if they are not loaded. */
const char *plugin_library(void);

void routes_start(void);
void routes_stop(void);

/* Runs the entry once more, since counting costs time. "-" where there is no route. */
const char *route_of(entry_t *entry);

#endif
