/*
 * Stages device messages through the host, in front of a PML that cannot take them. A message keeps
 * its length and envelope, so its other end need not know.
 */
#ifndef ONC_MESSAGES_STAGING_STAGING_H
#define ONC_MESSAGES_STAGING_STAGING_H

#include "compat/pml.h"

typedef enum {
    STAGING_AUTO,
    STAGING_ALWAYS,
    STAGING_NEVER
} staging_choice_t;

/* After the PML has been selected, and before any message. Returns what it is taken to accept. */
compat_pml_ability_t staging_start(staging_choice_t choice);
void staging_stop(void);

#endif
