/* A thread that gives freed memory back while the application makes no MPI calls. */
#ifndef ONC_SHARED_REAPER_H
#define ONC_SHARED_REAPER_H

#include <stdbool.h>

/* Once this process has a segment. Does nothing if the thread is running. */
bool reaper_start(void);
void reaper_stop(void);

#endif
