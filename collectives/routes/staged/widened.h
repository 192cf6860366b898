/*
 * A reduction of bfloat16 on host buffers, as one of 32-bit totals. The modules below then round
 * nothing to 16 bits, whatever their algorithm.
 */
#ifndef ONC_ROUTES_STAGED_WIDENED_H
#define ONC_ROUTES_STAGED_WIDENED_H

#include "collectives/call/call.h"

typedef struct {
    call_t call; /* on the totals */
    operator_t op;
    char *input, *output; /* which are the same for a call in place */
    uint32_t totals[];
} widened_t;

/* With room for the call, or a shorter part of it. NULL if out of memory; `free` frees it. */
widened_t *widened_new(const call_t *narrow);

/* Takes the input of a call on host buffers, and returns the call to run in its place. */
const call_t *widened_fill(widened_t *self, const call_t *narrow);

/* Rounds the result into the output of that call. */
void widened_drain(const widened_t *self, const call_t *narrow);

#endif
