/* The job's ranks on this node that take direct messages, this one included. */
#ifndef ONC_MESSAGES_NEIGHBOURS_H
#define ONC_MESSAGES_NEIGHBOURS_H

#include "messages/mailbox.h"
#include "messages/message.h"

/* The sender's side of a descriptor. It is free once neither end needs it or its tag. */
typedef struct {
    message_t *message;
    uint16_t holders, next_free;
} send_slot_t;

typedef struct neighbour {
    mailbox_name_t name;
    bool is_self;
    _Atomic uint32_t sent[COUNTS];
    mail_inbox_t *inbox; /* from it */
    tray_t *in;
    rank_mailbox_t *_Atomic mailbox; /* its own, once we have sent it a device message */
    mail_inbox_t *outbox;
    tray_t *out;
    peer_t *_Atomic peer; /* its segment, once that has been needed */
    atomic_int
        waiting_sends; /* of ours to it, that wait in the PML for nothing but the transport */
    atomic_int
        eager_backoff; /* eager messages to it that go through the host before we try again */
    atomic_int mapping_backoff; /* messages from it that we decline before we try to map again */

    /* The rest is under the lock of the messages. */
    struct neighbour *next_active;
    bool is_active, is_unreachable;
    bool needs_bell;           /* it has something to do for us, and may not be in an MPI call */
    unsigned awaited;          /* messages that depend on it */
    uint32_t received[COUNTS]; /* what its counts were when we last looked */
    send_slot_t *slots;
    unsigned first_free, used_slots, reserved_slots; /* the first as a link: a slot plus 1, or 0 */
    uint64_t without_slot_since, congested_at;
    uint32_t offers_put, replies_taken, offers_taken, replies_put; /* positions in the rings */
    uint16_t oldest_unpaired, newest_unpaired,
        next_unpaired[SLOTS]; /* links among its descriptors */
} neighbour_t;

/* Before Open MPI's start-up exchange. Without this call, or if it fails, there are none. */
void neighbours_announce(void);
bool neighbours_exist(void);

/* Whether all of the job is on this node. */
bool neighbours_are_all(void);
void neighbours_stop(void);

/* NULL for any other rank, and for MPI_ANY_SOURCE. */
neighbour_t *neighbour_of(const ompi_communicator_t *comm, int rank);

/* Whether every rank that the envelope can match is on this node, be it a neighbour or not. */
bool neighbours_are_near(envelope_t envelope);

/* For a rank of this node that should be a neighbour, why it is not. */
send_reason_t neighbour_is_missing(envelope_t envelope);

/* Tells them that this rank uses a GPU, and starts the background thread. False if it cannot. */
bool neighbours_greet(void);

/* This rank's segment, or NULL before the greeting. */
segment_t *neighbours_own_segment(void);

/* Once, in the first call with a device message. */
void neighbours_tell_of_device_messages(const onc_gpu_t *gpu);

/* Whether one of them shares that GPU without MPS, so that the two take turns on it. */
bool neighbours_take_turns(void);

/* Whether two switches of the GPU between processes cost more than taking it through the host. */
static inline bool scratch_costs_switches(size_t bytes)
{
    const size_t worth_two_switches = 512 << 10;
    return bytes < worth_two_switches && neighbours_take_turns();
}

/* Before the first device message to it. False if it cannot be reached. */
bool neighbour_open(neighbour_t *neighbour);

/* NULL unless it uses a GPU, and its segment can be reached. */
peer_t *neighbour_segment(neighbour_t *neighbour);

/* These count a message without a descriptor. The first is called before the PML gets it. */
void neighbour_count_sent(neighbour_t *neighbour, envelope_t envelope, bool is_empty);
void neighbour_count_received(neighbour_t *neighbour, envelope_t envelope, bool is_empty);

/* The rest need the lock. */

/* Whether it has received all messages of that count. */
bool neighbour_has_received(neighbour_t *neighbour, unsigned count);
unsigned empty_count_of(envelope_t envelope);

/* Lets them see how many receives this rank has posted. */
void neighbours_count_posted(int change);

/* Those that polls look at are in a list. */
void neighbour_activate(neighbour_t *neighbour);
neighbour_t *neighbours_active(void);

/* Adds all that have written a descriptor, whether or not this rank has looked at one yet. */
void neighbours_activate_senders(void);

bool neighbour_has_slot(neighbour_t *neighbour);
unsigned neighbour_take_slot(neighbour_t *neighbour); /* which has no holders yet */
void neighbour_release_slot(neighbour_t *neighbour, unsigned slot);

static inline unsigned neighbour_slot_of(const neighbour_t *neighbour,
                                         const message_descriptor_t *descriptor)
{
    return (unsigned)(descriptor - neighbour->in->slots);
}

static inline void neighbour_reply(neighbour_t *neighbour, const message_descriptor_t *descriptor,
                                   reply_t reply)
{
    ring_put(neighbour->in->replies, &neighbour->replies_put,
             neighbour_slot_of(neighbour, descriptor) + SLOTS * reply);
}

#endif
