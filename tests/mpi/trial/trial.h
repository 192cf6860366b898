/* A trial is one collective, checked byte for byte against the same call on host buffers.
 * A batch holds the buffers of many trials, so that they are loaded and checked together. */
#ifndef TEST_TRIAL_TRIAL_H
#define TEST_TRIAL_TRIAL_H

#include "tests/mpi/support/memory.h"
#include "tests/mpi/trial/call.h"
#include "tests/mpi/trial/elements.h"
#include "tests/mpi/trial/shapes.h"

enum {
    SEND,
    RECEIVE,
    SIDES
};

/* What a rank may choose for itself. Reductions use the receive shape for both buffers. */
typedef struct {
    memory_t memory;
    shape_t shape;
    int offset; /* bytes past an aligned address */
} placement_t;

typedef struct {
    uint64_t seed;
    collective_t collective;
    form_t form;
    const element_t *element;
    const operation_t *operation;
    int count; /* groups in a block; the v and w forms draw each block's from 0 to this */
    int group; /* elements in a group, which is one item of a derived type */
    int (*block)(int from, int to); /* replaces those draws; by world rank, -1 for "everyone" */
    int root;                       /* taken modulo the ranks */
    bool in_place;
    bool no_empty_blocks;
    bool null_if_unused; /* otherwise an unused buffer is given, and must stay untouched */
    placement_t placements[SIDES];
} recipe_t;

typedef struct {
    bool used;          /* by this rank */
    MPI_Aint low, high; /* the bytes that the blocks span, from the address given to MPI */
    size_t start;       /* of the guarded region, in its slab */
} region_t;

typedef struct {
    recipe_t recipe;
    const team_t *team;
    struct batch *batch;
    call_t call;
    region_t regions[SIDES];
    bool in_place;       /* on this rank */
    int inputs;          /* items that this rank gives to a reduction */
    MPI_Aint result_end; /* of what it gets from one */
    bool has_data;       /* in a buffer that this rank uses */
    MPI_Datatype made[SIDES][SHAPES];
    MPI_Request request;
} trial_t;

typedef struct batch batch_t;

/* Floats in device memory, summed where the collective reduces. */
recipe_t recipe_for(collective_t collective, form_t form, int count);
void recipe_place(recipe_t *recipe, memory_t memory);

/* One shape for both buffers, or a simpler one where Open MPI itself would mishandle it. */
void recipe_shape(recipe_t *recipe, shape_t shape);

batch_t *batch_new(void);
trial_t *batch_add(batch_t *batch, const team_t *team, const recipe_t *recipe);

/* Gives every trial new inputs and works out its answer, which is collective. */
void batch_load(batch_t *batch);

/* Checks every byte of every buffer: results, inputs, gaps and guards. */
void batch_check(batch_t *batch);

/* Drops the trials and keeps the memory. */
void batch_clear(batch_t *batch);
void batch_free(batch_t *batch);

/* Creates the request of a persistent trial; trial_start does so where it is missing. */
void trial_init(trial_t *trial);

/* Makes a blocking call, or starts trial->request. */
void trial_start(trial_t *trial);
void trial_wait(trial_t *trial);

/* Start and wait. Checks the route unless it is NULL. */
void trial_call(trial_t *trial, const char *route);

/* Frees the trial's derived types, as a program may once a call has started. */
void trial_free_types(trial_t *trial);

/* One trial from start to end; a persistent one runs twice, or --repeats times, on
 * different data. Returns the number of calls made. */
int trial_run(const team_t *team, const recipe_t *recipe, const char *route);

/* trial_run in each form, with a new root each time. */
void trial_run_forms(const team_t *team, recipe_t recipe, const char *route);

/* For messages; the text lasts until this thread's next call. */
const char *recipe_describe(const team_t *team, const recipe_t *recipe);

/* What the trial gives MPI for one side: memory, NULL or MPI_IN_PLACE. */
void *trial_buffer(const trial_t *trial, int side);

/* On one rank, Open MPI's blocking Alltoallw is right only for displacements of 0. */
bool trial_meets_self_bug(const trial_t *trial);

/* Fills in call and regions from recipe and team. */
void trial_lay_out(trial_t *trial);

#endif
