/*
 * MPI forbids a call's send and receive buffers to overlap, yet programs do it and host buffers
 * mostly forgive them. The result must be as if the input had been copied first.
 */
#ifndef ONC_CALL_OVERLAP_H
#define ONC_CALL_OVERLAP_H

#include "collectives/call/call.h"

typedef enum {
    OVERLAP_NONE,     /* or only where data is sent to the place that it already has */
    OVERLAP_IN_PLACE, /* just as with MPI_IN_PLACE */
    OVERLAP_OTHER
} overlap_t;

/* For sides whose blocks are dense, or that are reduced. Others are copied before they are used. */
overlap_t overlap_find(const call_t *call, const side_t *input, const side_t *output);

#endif
