/* What two ranks of a node tell each other about device messages. */
#ifndef ONC_MESSAGES_NOTICES_H
#define ONC_MESSAGES_NOTICES_H

#include "compat/ob1.h"
#include "runtime/kernels/arguments.h"
#include "runtime/observe/send_reasons.h"
#include "runtime/shm/segment.h"

/* Ranks publish this at start-up. Raise the number with any change to this file. */
#define MESSAGES_PROTOCOL "ompi-nccl.messages.2"

typedef enum {
    NOTICE_HELLO,
    NOTICE_DESCRIPTOR,
    NOTICE_REPLY,
    NOTICE_DATA,
    NOTICE_PULL,
    NOTICE_PIECE
} notice_t;

typedef struct {
    uint64_t notice;
    segment_name_t segment;
    CUuuid gpu; /* of the current context, unless that runs under MPS; otherwise zeros */
} hello_t;

/* Where some bytes lie. Offsets count from the start of the sender's segment. */
typedef struct {
    strided_t source; /* contiguous in an eager message */
    int32_t export;
    /* The bytes are there once the word at this offset has reached that value. */
    uint32_t ready_offset;
    uint64_t ready_value;
} place_t;

typedef struct {
    uint64_t notice;
    compat_envelope_t envelope;
    uint64_t send; /* the sender's record, for the reply */
    place_t place; /* at address 0 if the receiver has to pull the message piece by piece */
    /* For an eager message, not 0. Whichever side clears the word that holds it moves the data. */
    uint64_t ticket;
    uint32_t ticket_offset;
    /* For a message to oneself: the serial of the GPU whose kernels may read the bytes, or 0. */
    uint32_t gpu;
} descriptor_t;

typedef struct {
    uint64_t notice;
    uint64_t send;
    uint64_t reason; /* why the receiver has not fetched the data, unless it is REASON_NONE */
    compat_ack_t ack;
} reply_t;

/* The bytes of an eager message follow. */
typedef struct {
    uint64_t notice;
    uint64_t ticket;
} data_t;

/* Asks for the next piece, and gives back the one before. */
typedef struct {
    uint64_t notice;
    uint64_t send, arrival; /* each side's record */
    uint64_t first, bytes;  /* all that is left */
} pull_t;

typedef struct {
    uint64_t notice;
    uint64_t arrival;
    uint64_t reason; /* why there is no piece, unless it is REASON_NONE */
    uint64_t bytes;
    place_t place;
} piece_t;

static inline _Atomic uint64_t *word_at(const peer_t *owner, uint32_t offset)
{
    return (_Atomic uint64_t *)((char *)owner->segment + offset);
}

static inline bool is_ready(const place_t *place, const peer_t *sender)
{
    return place->ready_value == 0 || *word_at(sender, place->ready_offset) >= place->ready_value;
}

static inline bool comes_in_pieces(const descriptor_t *descriptor)
{
    return descriptor->place.source.base == 0;
}

static inline bool claim(const descriptor_t *descriptor, const peer_t *sender)
{
    uint64_t ticket = descriptor->ticket;
    return atomic_compare_exchange_strong(word_at(sender, descriptor->ticket_offset), &ticket, 0);
}

#endif
