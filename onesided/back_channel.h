/*
 * The communicator for our own messages. All windows that are made from one communicator share a
 * duplicate of it, since a new one for each would show in the time to make a window.
 */
#ifndef ONC_ONESIDED_BACK_CHANNEL_H
#define ONC_ONESIDED_BACK_CHANNEL_H

#include "compat/osc.h"

typedef struct back_channel back_channel_t;

/* Local. NULL if out of memory. */
back_channel_t *back_channel_take(ompi_communicator_t *parent);

/* Collective over the parent. Returns an MPI error code. */
int back_channel_open(back_channel_t *channel, ompi_communicator_t **comm);

/* It may be NULL. */
void back_channel_release(back_channel_t *channel);

#endif
