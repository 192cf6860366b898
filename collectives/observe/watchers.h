/* Keeps `observing` true for as long as a report, a trace, a log or an MPI_T tool wants it. */
#ifndef ONC_OBSERVE_WATCHERS_H
#define ONC_OBSERVE_WATCHERS_H

void watcher_arrives(void);
void watcher_leaves(void);

#endif
