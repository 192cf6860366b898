/* One send or receive that the PML cannot simply be given, and its MPI request. */
#ifndef ONC_MESSAGES_MESSAGE_H
#define ONC_MESSAGES_MESSAGE_H

#include "compat/pml.h"
#include "compat/request.h"
#include "messages/guard.h"
#include "messages/location.h"
#include "runtime/memory/scratch.h"
#include "runtime/observe/sends.h"
#include "runtime/progress/progress.h"
#include "runtime/transfer/transfer.h"

#include "ompi/message/message.h"

#include <sys/queue.h>

typedef struct message message_t;
typedef void (*message_fn)(message_t *message);
TAILQ_HEAD(message_list, message);

/* What decides which calls can match the same. A probe counts as a receive. */
typedef struct {
    bool is_send;
    int peer, tag;
    ompi_communicator_t *comm;
} envelope_t;

typedef struct {
    envelope_t envelope;
    block_t block;
    mca_pml_base_send_mode_t mode; /* of a send */
    bool blocking;
} message_call_t;

/* A request of the PML's that a message waits for. */
typedef struct lower_request {
    TAILQ_ENTRY(lower_request) link;
    ompi_request_t *_Atomic request;
    message_t *message;
    bool is_listed;
    void (*ended)(message_t *message, const ompi_status_public_t *status);
} lower_request_t;

/* Packed bytes in memory of our own. At most one of the three holds them. */
typedef struct {
    uintptr_t address;
    scratch_chunk_t *chunk;
    pinned_t *pinned;
    bool is_small;
    size_t budgeted_bytes; /* see passage.c */
    bool is_written;
    bool is_piped; /* in place of all three; the next two are pipeline.c's */
    struct pipeline_ring *ring;
    CUresult failure;
} packed_t;

/* What a send has in place of the program's buffer, which may change meanwhile. */
typedef struct {
    scratch_chunk_t *chunk;
    void *reserved; /* in the buffer for buffered sends */
} snapshot_t;

struct message {
    ompi_request_t super;
    message_call_t call;
    atomic_int owners; /* the program, and the message itself while it is under way */

    void *small_memory; /* kept for the next call that gets this message */
    size_t small_capacity;

    /* From here to `transfer`, each start begins with zeros. */
    atomic_int parts; /* that are still under way; the last to end completes the request */
    bool is_polled;
    ompi_status_public_t status;
    block_t block;  /* the call's, or that of its snapshot */
    onc_gpu_t *gpu; /* NULL for host memory */
    struct neighbour *neighbour;
    lower_request_t lowers[2]; /* with the call's envelope, and for data that is sent again */
    ompi_message_t *matched;   /* of a matched receive, until it is posted */
    bool was_matched;
    atomic_bool cancelled, has_cancelled_lower;
    work_link_t work;
    message_fn deferred;
    block_t below; /* what the PML gets */
    packed_t packed;
    snapshot_t snapshot;
    send_reason_t reason;
    bool is_observed;
    observation_t observation;

    struct { /* marks.c */
        TAILQ_ENTRY(message) link;
        onc_event_t event;
        struct mark_queue *queue; /* until it has been passed */
        uint64_t number;
        CUresult result;
        bool is_awaited;
        message_fn passed;
    } mark;

    struct { /* line.c */
        TAILQ_ENTRY(message) link;
        LIST_ENTRY(message) following;
        LIST_HEAD(, message) followers;
        bool is_in, is_following;
        bool (*post)(message_t *message);
    } line;

    struct { /* pairing.c */
        TAILQ_ENTRY(message) link;
        struct message_list *list;
        uint64_t number;
        bool has_ended_empty;
    } posted;

    struct { /* send.c and receive.c */
        TAILQ_ENTRY(message) link;
        struct message_list *list;
        struct message_descriptor *descriptor;
        struct neighbour *sender;
        struct mapping *mapping;
        scratch_chunk_t *chunk;
        pinned_t *host_scratch; /* if that is where the chunk is */
        uint64_t scratch;       /* its address in that chunk */
        size_t scratch_bytes;
        uint64_t burst;
        size_t first; /* of the fragment under way */
        size_t bytes; /* this and the next are from a descriptor that has been given back */
        int source, tag;
        unsigned slot;
        int export;
        bool has_export, is_resent, is_paired, in_fragments;
        bool follows_side_work; /* of a receive that was posted while the program had some */
        bool is_being_copied, has_early_reply; /* of a send whose receiver need not wait for that */
        uint8_t early_reply;
    } direct;

    onc_transfer_t transfer;
    location_t location; /* if it has a GPU */
    onc_end_t end;       /* its data, as transfers of a direct message take it */
};

/* It is polled while any message needs that; see progress.c. */
extern onc_poller_t messages_poller;

static inline void messages_hold_polls(int change)
{
    if (!messages_poller.listed) {
        onc_poller_list(&messages_poller);
    }
    count_add(&messages_poller.pending, change);
}

static inline bool message_is_send(const message_t *message)
{
    return message->call.envelope.is_send;
}

static inline message_t *message_of(onc_transfer_t *transfer)
{
    return WORK_OF(transfer, message_t, transfer);
}

/* `start` is NULL unless it is persistent. NULL if out of memory. */
message_t *message_new(const message_call_t *call, ompi_request_start_fn_t start,
                       ompi_request_cancel_fn_t cancel);

/* Makes its request active, with one part under way. */
void message_begin(message_t *message);

/* Has it polled until it ends. Every message with a GPU or a descriptor needs that. */
void message_needs_polls(message_t *message);

/* On a thread that is in an MPI call, without the lock. */
void message_end(message_t *message); /* once it has no parts left */

static inline void message_end_part(message_t *message)
{
    if (count_add(&message->parts, -1) == 0) {
        message_end(message);
    }
}
void message_fail(message_t *message, CUresult result);

/* Has the next poll within an MPI call take that step. It has one such step at a time. */
void message_defer(message_t *message, message_fn step);
void message_defer_from_engine(message_t *message, message_fn step); /* takes no lock */
int messages_run_deferred(void);

/* Calls `ended` once the request is complete, which may be at once, or from within the PML. */
void message_watch(message_t *message, lower_request_t *lower,
                   void (*ended)(message_t *message, const ompi_status_public_t *status));
void messages_check_watched(void);

void messages_forget(void);

#endif
