/*
 * What two ranks of a node tell each other about device messages. A request to send (RTS) says
 * where the data lies. The receiver copies it from there, and answers with a FIN.
 */
#ifndef ONC_MESSAGES_PROTOCOL_H
#define ONC_MESSAGES_PROTOCOL_H

#include "compat/ob1.h"
#include "runtime/observe/send_reasons.h"
#include "runtime/transfer/transfer.h"

/* Ranks publish this at start-up. Raise the number with any change to this file. */
#define MESSAGES_PROTOCOL "ompi-nccl.messages.3"

typedef enum {
    PACKET_HELLO,
    PACKET_RTS,
    PACKET_FIN,
    PACKET_EAGER_DATA,
    PACKET_CTS,
    PACKET_FRAGMENT
} packet_kind_t;

typedef struct {
    uint64_t kind;
    segment_name_t segment;
    CUuuid gpu; /* of the current context, unless that runs under MPS; otherwise zeros */
} hello_t;

/* Data in the sender's device memory. */
typedef struct {
    strided_t layout; /* contiguous in an eager message */
    int64_t export;
    onc_signal_t ready;
} offer_t;

/*
 * An eager send must complete even if no receive is posted, so its sender may send the data through
 * the host instead. Whichever side first changes the state of its claim moves the data.
 */
typedef struct {
    _Atomic uint64_t state; /* the message's number, plus one of the values below; or 0 if unused */
    onc_signal_t copied;    /* the receiver's, which then takes the place of a FIN */
} eager_claim_t;

enum {
    CLAIM_OPEN,
    CLAIM_TAKEN,    /* by the receiver */
    CLAIM_LAUNCHED, /* and `copied` is filled in */
    CLAIM_STATES
};

typedef struct {
    uint64_t kind;
    compat_envelope_t envelope;
    uint64_t send;         /* the sender's record */
    offer_t data;          /* at address 0 if the receiver has to ask for it fragment by fragment */
    uint64_t eager_number; /* a multiple of CLAIM_STATES, or 0 for a rendezvous */
    uint32_t claim_offset; /* in the sender's segment */
    uint32_t sees_signals; /* the sender has the receiver's segment */
    /* For a message to oneself: the serial of the GPU whose kernels may read the bytes, or 0. */
    uint64_t gpu;
} rts_t;

typedef struct {
    uint64_t kind;
    uint64_t send;
    uint64_t reason; /* why the receiver has not copied the data, unless it is REASON_NONE */
    compat_ack_t ack;
} fin_t;

/* The message's bytes follow. */
typedef struct {
    uint64_t kind;
    uint64_t eager_number;
} eager_data_t;

/* Clear to send: asks for the next fragment, and gives back the one before. */
typedef struct {
    uint64_t kind;
    uint64_t send, receive; /* each side's record */
    uint64_t first, bytes;  /* all that is left */
} cts_t;

typedef struct {
    uint64_t kind;
    uint64_t receive;
    uint64_t reason; /* why there is no fragment, unless it is REASON_NONE */
    uint64_t bytes;
    offer_t data;
} fragment_t;

static inline bool comes_in_fragments(const rts_t *rts)
{
    return rts->data.layout.base == 0;
}

static inline eager_claim_t *claim_of(const rts_t *rts, const peer_t *sender)
{
    return (eager_claim_t *)((char *)sender->segment + rts->claim_offset);
}

/* False if the other side was first. The sender gives 0 as the new state. */
static inline bool take_claim(const rts_t *rts, const peer_t *sender, uint64_t state)
{
    uint64_t open = rts->eager_number + CLAIM_OPEN;
    return atomic_compare_exchange_strong(&claim_of(rts, sender)->state, &open, state);
}

/* Never NULL, since Open MPI's transports cannot pass an error on to both ends of a message. */
static inline void *allocate_or_abort(size_t bytes)
{
    void *memory = malloc(bytes);
    if (memory == NULL) {
        onc_transfer_abort(CUDA_ERROR_OUT_OF_MEMORY);
    }
    return memory;
}

#endif
