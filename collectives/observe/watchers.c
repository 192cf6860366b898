#include "collectives/observe/watchers.h"

#include "collectives/observe/observe.h"

#include <pthread.h>

atomic_bool observing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int watchers;

static void add_watchers(int count)
{
    pthread_mutex_lock(&lock);
    watchers += count;
    observing = watchers > 0;
    pthread_mutex_unlock(&lock);
}

void watcher_arrives(void)
{
    add_watchers(1);
}

void watcher_leaves(void)
{
    add_watchers(-1);
}
