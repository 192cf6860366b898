#ifndef ONC_CORE_THREAD_H
#define ONC_CORE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that takes none of the application's signals and spoils no graph capture. */
bool thread_start(pthread_t *thread, void *(*function)(void *), void *argument);

#endif
