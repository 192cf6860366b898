/*
 * Stages device messages through the host, in front of a PML that cannot take them. A message keeps
 * its length and envelope, so its other end need not know. This is linked into coll/nccl, which
 * Open MPI 4.1 loads too.
 */
#ifndef ONC_MESSAGES_STAGING_STAGING_H
#define ONC_MESSAGES_STAGING_STAGING_H

typedef enum {
    STAGING_AUTO,
    STAGING_ALWAYS,
    STAGING_NEVER
} staging_choice_t;

/* After the PML has been selected and the runtime started, and before any message. */
void staging_start(staging_choice_t choice);
void staging_stop(void);

#endif
