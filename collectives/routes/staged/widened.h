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
    size_t room; /* elements of an input that it holds at once */
    uint32_t totals[];
} widened_t;

/*
 * For that call, or a shorter one like it. Unless `whole` is set, it serves only widened_run. NULL
 * if out of memory; `free` frees it.
 */
widened_t *widened_new(const call_t *narrow, bool whole);

/* Makes a blocking call in the modules below, and returns an MPI error code. */
int widened_run(widened_t *self, const call_t *narrow);

/* For any other way: the first takes the input, and the second rounds the result of its call. */
const call_t *widened_fill(widened_t *self, const call_t *narrow);
void widened_drain(const widened_t *self, const call_t *narrow);

#endif
