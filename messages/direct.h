/* Messages between neighbours, which the receiver copies from the sender's GPU; see protocol.h. */
#ifndef ONC_MESSAGES_DIRECT_H
#define ONC_MESSAGES_DIRECT_H

#include "messages/neighbours.h"
#include "runtime/util/clock.h"

/* Each is in at most one list of its side. NULL takes it out. */
static inline void direct_move_to(message_t *message, struct message_list *list)
{
    if (message->direct.list != NULL) {
        TAILQ_REMOVE(message->direct.list, message, direct.link);
    }
    if (list != NULL) {
        TAILQ_INSERT_TAIL(list, message, direct.link);
    }
    message->direct.list = list;
}

/* progress.c */

/* Device calls that no poll has come between are a burst. */
typedef struct {
    uint64_t number;
    unsigned calls;
    size_t sent_bytes;
    bool has_receives; /* from neighbours */
    unsigned expected; /* its receives from neighbours whose data is not ready yet */
    bool is_watched; /* the background thread has been woken since it last looked, or a call polled
                      */
    bool was_split;  /* into several launches */
} burst_t;

extern burst_t burst;

/* Within the call of a message with a GPU: takes its mark. */
void progress_enter(message_t *message);

/* At the end of a nonblocking call to or from a neighbour: gets on with it, if that pays. */
void progress_leave(message_t *message);

/* With the lock held: has the background thread see to the messages if no further call does. */
void progress_watch(void);

/* With the lock held: a message has moved on, and may now wait for that neighbour, if given. */
void progress_note(neighbour_t *awaited);

/* In a long call, keeps the background thread from taking this rank to be outside MPI. */
void progress_show_presence(void);

/* Within a call: one step for the messages between neighbours, and for all copies. */
void progress_within_node(void);

/* At the start of MPI_Waitall. */
void progress_before_waiting(void);

void progress_stop_messages(void);

/* send.c */

/* About as long as it takes to send a small message through the host. */
static const uint64_t time_through_host = 5 * MICROSECOND;

/* Within the call, for a message to a neighbour that has begun: a device one, or an empty one. */
void send_direct(message_t *message);
void send_empty(message_t *message);

/* For an ordinary message that is next in line. If so, it is made ready again later. */
bool send_is_held_back(message_t *message);

/* With the lock held. Outside an MPI call, `now` is 0. */
void sends_advance(uint64_t now);

/* Whether the engine has ended some copy, which the second then sees to, with the lock held. */
bool sends_have_copies(void);
void sends_take_copies(void);

/* Whether an eager message still depends on this process. */
bool sends_are_open(void);
void sends_stop(void);

/* receive.c */

/* Within the call of a device receive that a neighbour may send to. */
void receive_prepare(message_t *message);

/* Gives it a part. */
void receive_pair(message_t *message, neighbour_t *sender, message_descriptor_t *descriptor);

/* Within a nonblocking call: posts the receive for data that its sender has already taken back. */
void receive_resent_data(message_t *message);

/* These need the lock. */
void receive_expect_nothing(message_t *message);
/* `now` is 0 outside MPI, and in a call that only posts a message. */
void receives_advance(uint64_t now);

/* Without the lock: replies to the senders of those that the engine has copied. */
void receives_take_copies(void);
void receives_stop(void);

#endif
