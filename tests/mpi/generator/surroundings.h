/* What else a program does with its GPU while its MPI calls go on. */
#ifndef TEST_GENERATOR_SURROUNDINGS_H
#define TEST_GENERATOR_SURROUNDINGS_H

#include "tests/mpi/support/test.h"

/* A rank has at most one of these at a time. None of them lets it free memory. */
typedef enum {
    BESIDE_NOTHING,
    BESIDE_KERNEL, /* which ends only when the host says so */
    BESIDE_CAPTURE,
    BESIDE_WHOLE_GPU, /* such a kernel that holds every multiprocessor */
    BESIDE_FULL_CARD,
    SURROUNDINGS
} surrounding_t;

const char *surrounding_name(surrounding_t surrounding);

/* Ends this rank's present one, and begins that. MPI keeps progressing while it waits. */
void surroundings_change(surrounding_t surrounding);

#endif
