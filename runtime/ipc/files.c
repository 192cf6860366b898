#include "runtime/ipc/files.h"

#include "runtime/shm/segment.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

enum {
    SHARE_OF_LIMIT = 4 /* the program keeps three quarters of the files that it may open */
};

static atomic_int files[EXPORTS]; /* 0 where there is none */
static atomic_int end;
static int count, most, lowest;

/* A forked worker cannot use the memory, and would keep it allocated after its owner's free. */
static void close_in_child(void)
{
    for (int i = 0; i < end; i++) {
        int file = atomic_exchange(&files[i], 0);
        (void)(file != 0 && close(file));
    }
}

/*
 * The soft limit is often 1,024, because select() takes no higher descriptors. Ours are put above
 * those, so that the program still has them all.
 */
static void make_room(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur += MIN(limit.rlim_max - limit.rlim_cur, EXPORTS);
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    most = (int)MIN(limit.rlim_cur / SHARE_OF_LIMIT, EXPORTS);
    lowest = (int)MIN(limit.rlim_cur - (rlim_t)most, FD_SETSIZE);
    pthread_atfork(NULL, NULL, close_in_child);
}

bool files_have_room(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_room);
    return count < most;
}

int files_keep(int export, int file)
{
    int copy = fcntl(file, F_DUPFD_CLOEXEC, lowest);
    if (copy >= 0) {
        end = MAX(end, export + 1);
        files[export] = copy;
        count++;
    }
    return copy;
}

void files_drop(int export)
{
    close(atomic_exchange(&files[export], 0));
    count--;
}

int files_end(void)
{
    return end;
}
