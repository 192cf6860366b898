/*
 * Ordinary messages, whose data the PML carries, so that their other end need not know of us. It
 * gets device memory where it takes that, packed on the GPU if need be, and otherwise host memory.
 */
#ifndef ONC_MESSAGES_RELAY_H
#define ONC_MESSAGES_RELAY_H

#include "messages/message.h"
#include "runtime/cuda/host_memory.h"

/* A standard send of up to this many bytes completes even if its receive has not been posted. */
extern size_t relay_eager_bytes;

void relay_start(compat_pml_ability_t given, bool cuts_fetches_short);

/* Whether the PML asks the accelerator about each buffer. */
extern bool relay_pml_asks;

static inline void relay_restore_known(const onc_host_buffers_t *before)
{
    if (relay_pml_asks) {
        onc_host_buffers_swap(*before);
    }
}

/* Until the end of the block, this saves that question about a buffer that is on the host. */
#define KNOWN_ON_HOST(address)                                                                     \
    __attribute__((cleanup(relay_restore_known), unused)) const onc_host_buffers_t known_before =  \
        relay_pml_asks ? onc_host_buffers_swap((onc_host_buffers_t){{{(uintptr_t)(address), 1}}})  \
                       : (onc_host_buffers_t)                                                      \
    {                                                                                              \
        0                                                                                          \
    }

/* Within the call, for a message that has begun and, if it has a GPU, has taken its mark. */
void relay_send(message_t *message);

/* Within the call of a send to a neighbour that is the last of a run: sends those that waited. */
void relay_end_run(message_t *last);

/* Like relay_send in a later step, for a device message that has its place in line. */
void relay_send_later(message_t *message);

/* With the lock held: sends a direct message's data, with the tag of its slot. */
void relay_resend(message_t *message);
bool relay_has_resends(void); /* that the PML has yet to get */

/*
 * Finds where the PML is to put the data. False if it then goes straight to the device buffer,
 * which must wait for the mark. After a failure the status has an error.
 */
bool relay_prepare_receive(message_t *message);

/* Hands it to the PML, which in the end makes it call `ended`. */
void relay_post_receive(message_t *message, lower_request_t *lower, int peer, int tag,
                        void (*ended)(message_t *message, const ompi_status_public_t *status));

/* Has the PML cancel a posted receive, unless that has been done. */
void relay_cancel(message_t *message);

/* Once the PML has ended it: copies the data to where it belongs, and ends the part. */
void relay_deliver(message_t *message);

#endif
