/* A capture that another thread keeps open. */
#ifndef TEST_SUPPORT_CAPTURE_H
#define TEST_SUPPORT_CAPTURE_H

#include "tests/mpi/support/test.h"

#include <pthread.h>
#include <semaphore.h>

typedef struct {
    CUcontext context;
    CUstream stream;
    CUstreamCaptureMode mode;
    sem_t open, may_end;
    pthread_t thread;
} capture_t;

/* In the global mode, no thread may allocate, free or wait for a stream meanwhile. */
void other_capture_begin(capture_t *capture, CUstream stream, CUstreamCaptureMode mode);

/* The test fails if the capture has been spoilt. */
void other_capture_end(capture_t *capture);

#endif
