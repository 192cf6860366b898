/*
 * A short cut for the dot products and norms of programs in managed memory. Such a reduction would
 * be staged anyway. While its pages are on the host, the rank copies the few numbers itself and
 * takes part as one with host buffers, which needs no agreement.
 */
#ifndef ONC_MCA_MANAGED_H
#define ONC_MCA_MANAGED_H

#include "collectives/agree/decision.h"
#include "collectives/call/buffers.h"

typedef struct {
    call_t call; /* on the two arrays below */
    _Alignas(64) char send[TINY_MANAGED_BYTES];
    char receive[TINY_MANAGED_BYTES];
} managed_copy_t;

/* False if the call has to go the usual way. */
bool managed_copy_in(managed_copy_t *copy, const call_t *call, const buffers_t *buffers);
void managed_copy_out(const managed_copy_t *copy, const buffers_t *buffers);

#endif
