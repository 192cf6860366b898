/* One message of an exchange, as both the worker's C code and its kernels see it. */
#ifndef BENCH_MESSAGE_H
#define BENCH_MESSAGE_H

#include "tools/bench/worker/pattern.h"

#define MOST_MESSAGES 26

/*
 * Each rank sends it to the rank `shift` places further round the ring. Positions are
 * in elements.
 */
typedef struct {
    unsigned shift;
    unsigned from, to;                /* its first element in the input, and in the peer's output */
    unsigned row_pitch, column_pitch; /* only for a face of a cube */
} message_t;

/* How far element `index` of a square face lies from the face's first element. */
EITHER_SIDE unsigned face_offset(const message_t *face, unsigned edge, unsigned index)
{
    return index / edge * face->row_pitch + index % edge * face->column_pitch;
}

#endif
