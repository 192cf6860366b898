/*
 * When the modules below get a call's device buffers as they are, in place of copies on
 * the host.
 */
#ifndef ONC_ENGINE_BY_MESSAGES_H
#define ONC_ENGINE_BY_MESSAGES_H

#include "collectives/routes/collective.h"

/*
 * For a call that takes no GPU route for that reason. Each rank decides alone, since the modules
 * below send the same messages either way.
 */
bool messages_beat_staging(const collective_t *coll, reason_t reason);

#endif
