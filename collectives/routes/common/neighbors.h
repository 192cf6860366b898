/* The work of a neighbourhood collective whose ranks are all in one group. */
#ifndef ONC_ROUTES_COMMON_NEIGHBORS_H
#define ONC_ROUTES_COMMON_NEIGHBORS_H

#include "collectives/routes/common/work.h"

/* Whether every block has a sender and a receiver, which agree on its size. */
bool neighbors_match(const work_t *work);

void neighbors_add_moves(const work_t *work, launcher_t *launcher);

#endif
