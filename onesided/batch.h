/*
 * Accesses of one origin to one target that share a message and its reply. A batch gathers them,
 * is packed, is sent and ends. Until it is packed it holds no data.
 */
#ifndef ONC_ONESIDED_BATCH_H
#define ONC_ONESIDED_BATCH_H

#include "onesided/wire.h"

typedef struct access_batch {
    TAILQ_ENTRY(access_batch) link;
    struct access_list accesses;
    size_t count, fetches;
    size_t description_bytes, sent_bytes, fetched_bytes;
    const ompi_datatype_t *described; /* the latest */
    /* Of the accesses whose origin buffers are still in use. */
    access_t *unread;     /* the first */
    size_t downloads;     /* how many are on a device */
    onc_gpu_t *gpu;       /* the one that has those */
    onc_event_t mark;     /* the end of the application's work before the latest of them */
    bool lacks_mark;      /* that has yet to be recorded */
    CUresult work_result; /* of that work */
    /* See by_scratch.h. */
    onc_gpu_t *scratch_gpu; /* that all its accesses have, or NULL */
    shared_buffer_t *scratch;
    /* Both are NULL until it is packed, and if there was no memory for that. */
    wire_batch_t *message;
    shared_buffer_t *reply;
    ompi_request_t *awaited[TAG_COUNT];
} access_batch_t;

/* NULL if out of memory. */
access_batch_t *batch_new(void);

/*
 * Readies an access for any batch; `target` is its block in the target's own process. Returns an
 * MPI error code.
 */
int batch_prepare(access_t *access, block_t target, const backlog_t *backlog);

bool batch_is_full(const access_batch_t *batch);
bool batch_takes(const access_batch_t *batch, const access_t *access);
void batch_add(window_t *window, access_batch_t *batch, access_t *access);

/* Whether the application's earlier work on its origin buffers has ended. The next two need that.
 */
bool batch_may_be_read(access_batch_t *batch);

/* Copies the origin buffers, so that the application can have them back. It may still grow. */
void batch_set_aside(access_batch_t *batch);

/* Begins to make its message, which can be sent once batch_is_packed has said so. */
void batch_pack(access_batch_t *batch, const backlog_t *backlog);
bool batch_is_packed(access_batch_t *batch);

void batch_send(const window_t *window, access_batch_t *batch, int rank);
bool batch_is_answered(const access_batch_t *batch);

/* Of an answered batch. If the target has declined its scratch, it is ready to be packed again. */
bool batch_is_declined(access_batch_t *batch, backlog_t *backlog);

/* Ends or delivers its accesses, and frees it. */
void batch_end(window_t *window, access_batch_t *batch);

#endif
