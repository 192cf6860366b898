#ifndef ONC_RUNTIME_PROGRESS_THREAD_H
#define ONC_RUNTIME_PROGRESS_THREAD_H

#include "runtime/util/export.h"

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that takes none of the application's signals and spoils no graph capture. */
ONC_EXPORT bool onc_thread_start(pthread_t *thread, void *(*function)(void *), void *argument);

#endif
