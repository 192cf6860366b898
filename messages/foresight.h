/*
 * Small sends can share a download only if the earlier ones wait for the last. A send that waited
 * in vain would stay behind until the next MPI call, so one waits only where this thread has made
 * the same run of sends before, and another has then followed at once.
 */
#ifndef ONC_MESSAGES_FORESIGHT_H
#define ONC_MESSAGES_FORESIGHT_H

#include "messages/message.h"

typedef enum {
    SEND_IS_ALONE,
    SEND_WAITS,  /* for a later one */
    SEND_IS_LAST /* of several that have waited */
} send_place_t;

/* These two enclose the work on a send. */
send_place_t foresight_enter(const message_t *send);
void foresight_leave(void);

/* For a poll or a wait, which takes the sends that have waited. */
void foresight_end_run(void);

#endif
