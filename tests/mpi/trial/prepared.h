/* A collective whose answers are worked out beforehand, on host buffers without the plug-in.
 * Loading and checking it then involve no other rank, so they hide no fault of order or timing. */
#ifndef TEST_TRIAL_PREPARED_H
#define TEST_TRIAL_PREPARED_H

#include "tests/mpi/trial/trial.h"

enum {
    DATA_SETS = 3 /* successive runs cycle through them */
};

typedef struct {
    trial_t trial;
    buffer_t buffers[SIDES]; /* allocated when first needed */
    char *before[DATA_SETS][SIDES], *after[DATA_SETS][SIDES];
} prepared_t;

/* Collective over team->reference. The recipe has no offsets and no long double. */
prepared_t *prepared_new(const team_t *team, const recipe_t *recipe, int runs);
void prepared_free(prepared_t *prepared);

/* As call_make. */
void prepared_call(prepared_t *prepared, MPI_Comm comm, MPI_Request *request);

void prepared_load(prepared_t *prepared, int run);
void prepared_check(const prepared_t *prepared, int run);

/* Frees one buffer and allocates it again. Returns whether it has its old address. */
bool prepared_reallocate(prepared_t *prepared, int side);

/* Buffers are otherwise allocated when they are first needed. */
void prepared_allocate(prepared_t *prepared);

#endif
