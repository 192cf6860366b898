/*
 * What the exchange kernels take, and the memory that they share. Plain C, shared with CUDA C++.
 *
 * Every rank has an inbox in device memory. A message is cut into chunks, which go by turns through
 * the lanes; block l of the kernel serves lane l. In each lane a link joins every two ranks. Links
 * count their own chunks, so a launch holds nothing that changes from call to call, and a graph can
 * replay it. Small messages go as packets instead, and count as a chunk of lane 0.
 */
#ifndef ONC_RUNTIME_KERNELS_EXCHANGE_ARGUMENTS_H
#define ONC_RUNTIME_KERNELS_EXCHANGE_ARGUMENTS_H

#include "runtime/kernels/arguments.h"

enum {
    EXCHANGE_RANKS = MOST_RANKS_PER_GPU,
    MOST_LANES = 32,
    CHUNK_BYTES = 16 << 10,
    LINK_SLOTS = 2, /* so that a sender need not wait for the last chunk to be read */
    PACKET_VECTORS = KERNEL_THREADS, /* in each slot, divided among the senders */
    PACKET_STAMPS = 256,
    NO_REDUCTION = 0xffff
};

/* One end of a link. The peer writes the first two members. */
typedef struct {
    uint64_t arrived[LINK_SLOTS]; /* the sender's signature, and below it the chunk's number */
    uint64_t consumed;            /* chunks of ours that the peer has read */
    uint64_t sent, received;
    uint64_t unused[3];
} link_end_t;

/* A vector in packets. Each has a stamp from the chunk's number, and below it 4 bytes of data. */
typedef uint64_t packets_t[4];

/* Starts out zeroed. The chunks follow, by lane, sender and slot. */
typedef struct {
    uint64_t failed; /* then all later launches do nothing */
    uint64_t unused[15];
    link_end_t links[MOST_LANES][EXCHANGE_RANKS];
    packets_t packets[LINK_SLOTS][PACKET_VECTORS];
} inbox_t;

/* In host memory. The host alone decides when a wait has been too long. */
typedef struct {
    uint64_t waits[EXCHANGE_RANKS]; /* set while that peer is being waited for at length */
    uint64_t mismatch;              /* one more than a rank whose signature differs */
    uint64_t give_up;               /* set by the host */
} exchange_status_t;

/* At most one message to each rank, and one from each. */
typedef struct {
    uint64_t status;
    uint64_t longest;
    uint32_t signature; /* of what ranks must pass alike; the sizes are added to it */
    uint16_t reduction; /* operator * ELEMENT_COUNT + element: all messages fold into one target */
    uint16_t data_mask; /* the bytes of each 16 that are not gaps within elements */
    uint8_t self, ranks, lanes, system_scope;
    uint32_t unused;
    struct {
        uint64_t inbox;
        uint64_t source, sent_bytes;
        uint64_t target, received_bytes;
    } peers[EXCHANGE_RANKS];
} exchange_arguments_t;

/*
 * Between bfloat16 and its totals, whose address is marked as bfloat16.h says. Each row of the grid
 * has `bytes` of bfloat16. The rows adjoin in `to`.
 */
typedef struct {
    uint64_t from, from_stride, to, bytes;
    uint64_t op; /* an operator_t */
} conversion_t;

#endif
