/*
 * The memory that the PML gets for an ordinary device message: the buffer itself, scratch that
 * holds it packed, host memory, or the pipeline's fragments.
 */
#ifndef ONC_MESSAGES_PASSAGE_H
#define ONC_MESSAGES_PASSAGE_H

#include "messages/message.h"

enum {
    SMALL_BYTES = SMALLEST_PINNED / 4, /* these may share the transfer engine's bounce buffers */
    SHORT_BYTES = 64 << 10             /* a copy of up to this many costs mostly its launch */
};

void passage_start(compat_pml_ability_t given, bool cuts_fetches_short);
compat_pml_ability_t passage_ability(void);

/* Whether the PML can get contiguous device memory as it is. */
static inline bool passage_may_be_on_device(void)
{
    return passage_ability() >= COMPAT_PML_TAKES_CONTIGUOUS;
}

/* Sets `below`, and `packed` if that is memory of ours. After a failure the status has an error. */
void passage_choose(message_t *message);
bool passage_is_on_device(const message_t *message);

/* Sets `transfer`, for the copy between the buffer and our memory. */
void passage_describe_copy(message_t *message, size_t bytes, direction_t direction);

send_reason_t passage_reason_for_staging(const message_t *message);

/* This ends a pipeline too, after whose failure the status has an error. */
void passage_give_back(message_t *message);

/* ucx.c */

/* Between nodes that have only sockets, UCX would make a blocking copy of each fragment. */
bool ucx_would_stage(void);

/* False if UCX would end the process, so that this thread has to stage the buffer for now. */
bool ucx_survives(const onc_pointer_t *pointer);

#endif
