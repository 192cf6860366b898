/* Random recipes. Every rank draws from the same seed, and so makes a matching call. */
#ifndef TEST_TRIAL_DRAW_H
#define TEST_TRIAL_DRAW_H

#include "tests/mpi/trial/trial.h"

typedef struct {
    int most_bytes;         /* in a block */
    int staging_percent;    /* how often each reason to stage is drawn: host memory, a user op */
    int unexported_percent; /* how often buffers are pool, virtual or managed memory */
} appetite_t;

typedef struct {
    recipe_t recipe;
    bool suits_gpu; /* nothing on any rank calls for staging */
} draw_t;

team_kind_t draw_team_kind(uint64_t seed);
draw_t draw_recipe(uint64_t seed, team_kind_t kind, const appetite_t *appetite);

#endif
