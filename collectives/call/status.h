/* The one result type of everything that may have to wait. */
#ifndef ONC_CALL_STATUS_H
#define ONC_CALL_STATUS_H

/* All are negative, so that a step of a state machine can return either a status or a state. */
typedef enum {
    STATUS_DONE = -1,
    STATUS_AGAIN = -2,    /* not finished: call again */
    STATUS_DECLINED = -3, /* cannot be done this way, and no buffer has been written */
    STATUS_FAILED = -4    /* the collective ends with an error */
} status_t;

#endif
