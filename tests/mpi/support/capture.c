#include "tests/mpi/support/capture.h"

static void *capture_nothing(void *argument)
{
    capture_t *capture = argument;
    CUgraph graph;
    CU(cuCtxSetCurrent(capture->context));
    CU(cuStreamBeginCapture(capture->stream, capture->mode));
    sem_post(&capture->open);
    while (sem_wait(&capture->may_end) != 0) {
    }
    CU(cuStreamEndCapture(capture->stream, &graph));
    CU(cuGraphDestroy(graph));
    return NULL;
}

void other_capture_begin(capture_t *capture, CUstream stream, CUstreamCaptureMode mode)
{
    *capture = (capture_t){.stream = stream, .mode = mode};
    CU(cuCtxGetCurrent(&capture->context));
    sem_init(&capture->open, 0, 0);
    sem_init(&capture->may_end, 0, 0);
    CHECK(pthread_create(&capture->thread, NULL, capture_nothing, capture) == 0, "no thread");
    while (sem_wait(&capture->open) != 0) {
    }
}

void other_capture_end(capture_t *capture)
{
    sem_post(&capture->may_end);
    pthread_join(capture->thread, NULL);
}
