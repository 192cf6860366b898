#include "runtime/cuda/side_work.h"

#include "runtime/cuda/hooks.h"

#include <pthread.h>

enum {
    /* After more than this many at once, there is taken to be side work for good. */
    MOST_STREAMS = 16
};

typedef struct {
    const void *stream;
    CUcontext context;
    int launching;        /* threads that are within a launch */
    uint64_t last_launch; /* its number among all that have returned */
} busy_stream_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static busy_stream_t busy[MOST_STREAMS];
static int busy_count;
static atomic_bool is_assumed;
static _Atomic uint64_t launch_count;

/* Each thread's default stream has the same handle. */
static const void *identity_of(CUstream stream)
{
    static _Thread_local char own;
    return stream == CU_STREAM_PER_THREAD ? (const void *)&own : stream;
}

static busy_stream_t *find(CUstream stream)
{
    for (busy_stream_t *entry = busy; entry < busy + busy_count; entry++) {
        if (entry->stream == identity_of(stream)) {
            return entry;
        }
    }
    return NULL;
}

bool side_work_begin_launch(CUstream stream)
{
    if (is_assumed) {
        return false;
    }
    pthread_mutex_lock(&lock);
    busy_stream_t *entry = find(stream);
    if (entry == NULL && busy_count < MOST_STREAMS) {
        entry = &busy[busy_count++];
        *entry = (busy_stream_t){.stream = identity_of(stream)};
        onc_cuda.cuStreamGetCtx(stream, &entry->context);
    }
    if (entry != NULL) {
        entry->launching++;
    } else {
        is_assumed = true;
    }
    bool is_first = !onc_application.has_side_work;
    if (is_first) {
        onc_application.has_side_work = true;
    }
    pthread_mutex_unlock(&lock);
    return is_first;
}

void side_work_end_launch(CUstream stream)
{
    if (is_assumed) {
        return;
    }
    pthread_mutex_lock(&lock);
    busy_stream_t *entry = find(stream);
    if (entry != NULL) {
        entry->launching--;
        entry->last_launch = ++launch_count;
    }
    pthread_mutex_unlock(&lock);
}

void side_work_assume_for_good(void)
{
    pthread_mutex_lock(&lock);
    onc_application.has_side_work = true;
    is_assumed = true;
    pthread_mutex_unlock(&lock);
}

uint64_t side_work_launches(void)
{
    return launch_count;
}

static bool end(const void *stream, CUcontext context, uint64_t launches)
{
    if (!onc_application.has_side_work || is_assumed) {
        return false;
    }
    pthread_mutex_lock(&lock);
    for (int i = busy_count - 1; i >= 0; i--) {
        bool is_covered = stream != NULL ? busy[i].stream == stream : busy[i].context == context;
        if (is_covered && busy[i].launching == 0 && busy[i].last_launch <= launches) {
            busy[i] = busy[--busy_count];
        }
    }
    bool was_last = busy_count == 0 && !is_assumed;
    onc_application.has_side_work = !was_last;
    pthread_mutex_unlock(&lock);
    return was_last;
}

bool side_work_end_stream(CUstream stream, uint64_t launches)
{
    return end(identity_of(stream), NULL, launches);
}

bool side_work_end_context(CUcontext context, uint64_t launches)
{
    return end(NULL, context, launches);
}
