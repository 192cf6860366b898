/* Says which ranks a collective is waiting for. */
#ifndef ONC_AGREE_ABSENTEES_H
#define ONC_AGREE_ABSENTEES_H

#include "collectives/agree/channel.h"

/*
 * `agreed` says that all ranks have been heard from once in this call. Returns true if this rank
 * should be the one to tell the user, since the others know the same or less.
 */
bool describe_absentees(const channel_t *channel, bool agreed, char *description, size_t size);

#endif
