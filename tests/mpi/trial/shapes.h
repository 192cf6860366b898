/* Derived datatypes that share one signature: a given number of one element. */
#ifndef TEST_TRIAL_SHAPES_H
#define TEST_TRIAL_SHAPES_H

#include "tests/mpi/support/test.h"

typedef enum {
    SHAPE_PLAIN, /* the element itself */
    SHAPE_CONTIGUOUS,
    SHAPE_VECTOR,
    SHAPE_INDEXED,  /* uneven blocks, out of address order */
    SHAPE_SUBARRAY, /* the inside of a three-dimensional array */
    SHAPE_STRUCT,   /* a block and a nested vector */
    SHAPE_RESIZED,  /* dense data, with padding after it */
    SHAPE_NEGATIVE, /* a negative stride and lower bound */
    SHAPE_ODD,      /* gaps of an odd number of bytes */
    SHAPES
} shape_t;

const char *shape_name(shape_t shape);

/* A committed type of that many elements, for any shape but the plain one. */
MPI_Datatype shape_create(shape_t shape, MPI_Datatype element, int elements);

#endif
