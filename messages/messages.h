/*
 * Point-to-point messages and packing on device memory. This is one library, which starts with the
 * first of coll/nccl and osc/cuda to start. Calls that come again do nothing.
 */
#ifndef ONC_MESSAGES_MESSAGES_H
#define ONC_MESSAGES_MESSAGES_H

#include "runtime/util/export.h"

#include <stdbool.h>

/* Whether ordinary messages are copied through the host before the PML gets them. */
typedef enum {
    STAGING_AUTO,
    STAGING_ALWAYS,
    STAGING_NEVER
} staging_choice_t;

/* The accelerator has started, so Open MPI's own code can be given device memory. */
ONC_EXPORT void onc_messages_use_accelerator(void);

ONC_EXPORT void onc_messages_use_staging(staging_choice_t choice);

/* Before ranks exchange their start-up data. */
ONC_EXPORT void onc_messages_announce(void);

/* Once the PML has been selected, and before any message. */
ONC_EXPORT void onc_messages_start(void);
ONC_EXPORT void onc_messages_stop(void);

/* How Open MPI's collectives would send contiguous device buffers. */
typedef enum {
    ONC_MESSAGES_BY_HOST,
    ONC_MESSAGES_BY_PML, /* which takes the device memory, as it does without us */
    ONC_MESSAGES_ON_GPU  /* within a node, and otherwise by the PML */
} onc_message_path_t;

ONC_EXPORT onc_message_path_t onc_message_path(void);

/* Whether the PML takes them to other nodes without a copy on the host. */
ONC_EXPORT bool onc_messages_stay_on_device(void);

#endif
