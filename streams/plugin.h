/*
 * How the library reaches the collectives plug-in, which does the work. A program may have been
 * linked against another release's library, so a change here needs a new name for the table.
 */
#ifndef ONC_STREAMS_PLUGIN_H
#define ONC_STREAMS_PLUGIN_H

#include <mpi.h>

#define STREAM_PLUGIN_FILE "mca_coll_nccl.so"
#define STREAM_PLUGIN_TABLE "onc_stream_plugin_1"
#define BFLOAT16_PLUGIN_TABLE "onc_bfloat16_plugin_1"

typedef enum {
    ENQUEUE_ALLREDUCE,
    ENQUEUE_BCAST,
    ENQUEUE_ALLGATHER,
    ENQUEUE_ALLTOALL,
    ENQUEUE_REDUCE_SCATTER_BLOCK,
    ENQUEUE_NEIGHBOR_ALLTOALLV
} enqueue_kind_t;

typedef struct {
    const void *buffer;
    int count;
    MPI_Datatype type;
    const int *counts, *displacements;
} enqueue_side_t;

typedef struct {
    enqueue_kind_t kind;
    enqueue_side_t send, receive;
    MPI_Op op;
    int root;
} enqueue_call_t;

enum {
    /* From `enqueue`: the stream is now idle, and the caller is to make the blocking call. */
    ENQUEUE_BLOCKS = -1
};

typedef struct stream_comm stream_comm_t;

/* These return MPI error codes, and have printed the cause. The first two are collective. */
typedef struct {
    int (*open)(MPI_Comm comm, void *cuda_stream, stream_comm_t **opened);
    void (*close)(stream_comm_t *self);
    int (*enqueue)(stream_comm_t *self, const enqueue_call_t *call);
} stream_plugin_t;

/* The plug-in knows the ops of bfloat16 by their names, which MPI has no call to set. */
typedef struct {
    void (*name_op)(MPI_Op op, const char *name);
} bfloat16_plugin_t;

#endif
