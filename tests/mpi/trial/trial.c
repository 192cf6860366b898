#include "tests/mpi/trial/trial.h"

#include "tests/mpi/support/counters.h"

#include <stdio.h>

recipe_t recipe_for(collective_t collective, form_t form, int count)
{
    return (recipe_t){.seed = random_fork(collective * FORMS + form, (uint64_t)count),
                      .collective = collective,
                      .form = form,
                      .element = element_of(MPI_FLOAT),
                      .operation = operation_of(MPI_SUM),
                      .count = count,
                      .group = 1,
                      .root = (int)(collective + form)};
}

void recipe_place(recipe_t *recipe, memory_t memory)
{
    recipe->placements[SEND].memory = recipe->placements[RECEIVE].memory = memory;
}

void recipe_shape(recipe_t *recipe, shape_t shape)
{
    /* Its ring and chain reductions overrun a buffer unless the type's data starts at 0. */
    bool starts_at_zero = shape <= SHAPE_VECTOR || shape == SHAPE_RESIZED || shape == SHAPE_ODD;
    if (recipe->collective < REDUCTIONS && recipe->operation == operation_at(USER_COMMUTATIVE) &&
        !starts_at_zero)
        shape = SHAPE_VECTOR;
    recipe->placements[SEND].shape = recipe->placements[RECEIVE].shape = shape;
}

const char *recipe_describe(const team_t *team, const recipe_t *recipe)
{
    static _Thread_local char text[512];
    const placement_t *send = &recipe->placements[SEND], *receive = &recipe->placements[RECEIVE];
    snprintf(
        text, sizeof text,
        "%s %s%s on %s, %d x %d %s, %s, root %d, send %s %s +%d, receive %s %s +%d",
        form_name(recipe->form), collective_name(recipe->collective),
        recipe->in_place ? " in place" : "", team->name, recipe->count, recipe->group,
        recipe->element->name, recipe->collective < REDUCTIONS ? recipe->operation->name : "no op",
        recipe->root % team->size, memory_name(send->memory), shape_name(send->shape), send->offset,
        memory_name(receive->memory), shape_name(receive->shape), receive->offset);
    return text;
}

static void make(trial_t *trial)
{
    int error = call_make(&trial->call, trial->recipe.form, trial_buffer(trial, SEND),
                          trial_buffer(trial, RECEIVE), trial->team->comm, &trial->request);
    CHECK(error == MPI_SUCCESS, "%s: error %d", recipe_describe(trial->team, &trial->recipe),
          error);
}

void trial_init(trial_t *trial)
{
    if (trial->recipe.form == PERSISTENT && trial->request == MPI_REQUEST_NULL)
        make(trial);
}

void trial_start(trial_t *trial)
{
    trial_init(trial);
    if (trial->recipe.form == PERSISTENT)
        MPI_Start(&trial->request);
    else
        make(trial);
}

void trial_wait(trial_t *trial)
{
    int error = MPI_Wait(&trial->request, MPI_STATUS_IGNORE);
    CHECK(error == MPI_SUCCESS, "%s: MPI_Wait returned error %d",
          recipe_describe(trial->team, &trial->recipe), error);
}

void trial_call(trial_t *trial, const char *route)
{
    test_note("%s", recipe_describe(trial->team, &trial->recipe));
    routes_t before = route ? routes_now() : (routes_t){0};
    trial_start(trial);
    trial_wait(trial);
    if (route && trial->has_data)
        CHECK_ROUTE(before, route, 1);
}

void trial_free_types(trial_t *trial)
{
    for (int side = 0; side < SIDES; side++)
        for (shape_t shape = 0; shape < SHAPES; shape++)
            if (trial->made[side][shape]) {
                MPI_Type_free(&trial->made[side][shape]);
                trial->made[side][shape] = NULL;
            }
}

int trial_run(const team_t *team, const recipe_t *recipe, const char *route)
{
    int calls = recipe->form == PERSISTENT ? (int)option_number("repeats", 2) : 1;
    batch_t *batch = batch_new();
    trial_t *trial = batch_add(batch, team, recipe);
    test_note("%s", recipe_describe(team, recipe));
    for (int call = 0; call < calls; call++) {
        batch_load(batch);
        trial_call(trial, route);
        batch_check(batch);
    }
    batch_free(batch);
    return calls;
}

void trial_run_forms(const team_t *team, recipe_t recipe, const char *route)
{
    for (recipe.form = 0; recipe.form < FORMS; recipe.form++, recipe.root++, recipe.seed++)
        trial_run(team, &recipe, route);
}
