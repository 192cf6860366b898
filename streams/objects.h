/* What the library keeps of streams and their communicators. */
#ifndef ONC_STREAMS_OBJECTS_H
#define ONC_STREAMS_OBJECTS_H

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include "streams/plugin.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

struct mpix_stream {
    bool on_gpu;
    void *cuda_stream;
    atomic_int users; /* the program's handle, and communicators */
};

/* The attribute of a stream communicator. */
typedef struct attachment {
    TAILQ_ENTRY(attachment) link;
    MPI_Comm comm;
    MPIX_Stream stream;
    const stream_plugin_t *plugin;
    stream_comm_t *state; /* NULL unless every rank has a CUDA stream */
} attachment_t;

void stream_release(MPIX_Stream stream);

/* One of the tables of plugin.h, or NULL if the plug-in is not loaded. */
const void *find_in_plugin(const char *table);

/* NULL for any other communicator. */
attachment_t *attachment_of(MPI_Comm comm);

/* Prints the problem unless it is NULL, calls the error handler, and returns the error. */
int raise_error(MPI_Comm comm, int error, const char *call, const char *problem);

#endif
