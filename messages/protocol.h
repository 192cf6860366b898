/*
 * What two ranks of a node share about direct messages. The sender puts a descriptor in the
 * receiver's mailbox, and sends an empty message with the program's envelope. The receive that gets
 * that message takes the oldest descriptor with its envelope, copies the data, and replies.
 */
#ifndef ONC_MESSAGES_PROTOCOL_H
#define ONC_MESSAGES_PROTOCOL_H

#include "compat/pml.h"
#include "runtime/kernels/arguments.h"
#include "runtime/shm/segment.h"

/* Ranks publish this at start-up. Raise the number with any change to this file. */
#define MESSAGES_PROTOCOL "ompi-nccl.messages.5"

enum {
    SLOTS = 4096, /* descriptors from one rank to another */
    LINE_BYTES = 64
};

/* The sender sets these, but for the receiver's claim, and its PENDING when it asks for more. */
typedef enum {
    DATA_PENDING,
    DATA_READY,
    DATA_CLAIMED, /* by the receiver, so that an eager sender cannot take it back */
    DATA_RESENT   /* it comes as an ordinary message, with the tag of the descriptor's slot */
} data_state_t;

typedef enum {
    REPLY_DONE,
    REPLY_MORE,    /* the next fragment */
    REPLY_DECLINED /* so the data has to be sent again */
} reply_t;

/* A contiguous message between processes uses only its first cache line. */
typedef struct message_descriptor {
    _Alignas(LINE_BYTES) int32_t source, tag;
    _Atomic uint32_t state;
    compat_comm_id_t comm;
    uint64_t bytes;
    uint64_t address; /* in the sender's process, or its offset in the sender's host scratch */
    int32_t export;
    uint8_t reason; /* for which the receiver has declined it */
    bool has_gaps, in_fragments, is_on_host;
    bool is_eager; /* its send completes without a receive, so the sender may take it back */
    bool is_next;  /* no ordinary message with a user's tag was under way before it */

    uint64_t fragment_bytes;        /* 0 until the receiver has asked for the first */
    _Atomic uint64_t bytes_on_host; /* grows piece by piece, while the receiver copies */
    uint64_t gpu; /* to oneself: the serial of the GPU whose kernels may read the data, or 0 */
    strided_t layout;
} message_descriptor_t;

/*
 * Both ends count the messages that have no descriptor. While an empty one is under way, a
 * descriptor with its envelope would be taken for it, so the sender writes none.
 */
enum {
    EMPTY_COUNTS = 30, /* by envelope: half for users' tags, and half for negative ones */
    ORDINARY_COUNT = EMPTY_COUNTS, /* all with users' tags, empty or not */
    COUNTS
};

/* From one rank to the owner of the mailbox. */
typedef struct {
    _Alignas(LINE_BYTES) atomic_bool is_open; /* and the pages of its rings have been reserved */
    segment_name_t sender;
    _Alignas(LINE_BYTES) _Atomic uint32_t received[COUNTS];
} mail_inbox_t;

/* Each entry has its lap above its value. No ring overflows: a slot is in each at most once. */
typedef _Atomic uint32_t ring_t[SLOTS];

typedef struct {
    ring_t offers;  /* slots */
    ring_t replies; /* a slot, plus SLOTS times the reply_t */
    message_descriptor_t slots[SLOTS];
} tray_t;

/* Each rank's inbox follows, and then each rank's tray. */
typedef struct {
    atomic_bool has_had_device_message; /* in a call of its own */
    atomic_bool uses_gpu;               /* and has filled in the next */
    segment_name_t segment;
    atomic_bool lacks_mps; /* on the GPU that it has then named */
    CUuuid gpu;
    atomic_bool takes_turns; /* on it, with a neighbour; either of the two sets this */
    _Alignas(LINE_BYTES) _Atomic uint32_t posted_receives; /* that a neighbour could send to */
    mail_inbox_t inboxes[];
} rank_mailbox_t;

enum {
    RING_VALUES = 1 << 16
};

static inline uint32_t lap_at(uint32_t position)
{
    return (position / SLOTS % 2 + 1) * RING_VALUES;
}

/* Each end keeps its own position. */
static inline void ring_put(ring_t ring, uint32_t *position, uint32_t value)
{
    atomic_store_explicit(&ring[*position % SLOTS], lap_at(*position) + value,
                          memory_order_release);
    ++*position;
}

static inline bool ring_take(ring_t ring, uint32_t *position, uint32_t *value)
{
    *value =
        atomic_load_explicit(&ring[*position % SLOTS], memory_order_acquire) - lap_at(*position);
    *position += *value < RING_VALUES;
    return *value < RING_VALUES;
}

#endif
