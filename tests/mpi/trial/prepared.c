#include "tests/mpi/trial/prepared.h"

#include <stdlib.h>
#include <string.h>

enum {
    GUARD = 64,
    MOST_ATTEMPTS = 8
};

/* From the start of a buffer to the address that MPI is given. */
static size_t origin_of(const trial_t *trial, int side)
{
    return ((size_t)-trial->regions[side].low / GUARD + 1) * GUARD;
}

static size_t bytes_of(const trial_t *trial, int side)
{
    return origin_of(trial, side) + (size_t)trial->regions[side].high + GUARD;
}

static char *argument(const trial_t *trial, int side, char *buffer)
{
    if (!trial->regions[side].used && trial->in_place)
        return MPI_IN_PLACE;
    if (!trial->regions[side].used && trial->recipe.null_if_unused)
        return NULL;
    return buffer + origin_of(trial, side);
}

static void write_operands(const trial_t *trial, uint64_t seed, char *to)
{
    const recipe_t *recipe = &trial->recipe;
    MPI_Datatype type = trial->call.receive.types[0];
    int size, position = 0;
    MPI_Type_size(type, &size);
    int bytes = size * trial->inputs;
    char *packed = test_allocate((size_t)bytes, 1);
    values_fill(recipe->element, recipe->operation->values, trial->team->rank, seed, packed,
                (size_t)(bytes / recipe->element->size));
    MPI_Unpack(packed, bytes, &position, to, trial->inputs, type, MPI_COMM_SELF);
    free(packed);
}

static void work_out(prepared_t *prepared, int set)
{
    const trial_t *trial = &prepared->trial;
    char **before = prepared->before[set], **after = prepared->after[set];
    uint64_t state = random_fork(trial->recipe.seed + (uint64_t)set, (uint64_t)world_rank);
    for (int side = 0; side < SIDES; side++) {
        size_t bytes = bytes_of(trial, side);
        before[side] = test_allocate(bytes, 1);
        after[side] = test_allocate(bytes, 1);
        random_fill(random_next(&state), before[side], bytes);
        if (trial->recipe.collective < REDUCTIONS && side == (trial->in_place ? RECEIVE : SEND))
            write_operands(trial, random_next(&state), before[side] + origin_of(trial, side));
        memcpy(after[side], before[side], bytes);
    }
    MPI_Request request = MPI_REQUEST_NULL;
    call_make(&trial->call, trial_meets_self_bug(trial) ? NONBLOCKING : BLOCKING,
              argument(trial, SEND, after[SEND]), argument(trial, RECEIVE, after[RECEIVE]),
              trial->team->reference, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

prepared_t *prepared_new(const team_t *team, const recipe_t *recipe, int runs)
{
    prepared_t *prepared = test_allocate(1, sizeof *prepared);
    prepared->trial = (trial_t){.recipe = *recipe, .team = team};
    trial_lay_out(&prepared->trial);
    for (int set = 0; set < runs && set < DATA_SETS; set++)
        work_out(prepared, set);
    return prepared;
}

void prepared_free(prepared_t *prepared)
{
    for (int side = 0; side < SIDES; side++) {
        buffer_free(&prepared->buffers[side]);
        for (int set = 0; set < DATA_SETS; set++) {
            free(prepared->before[set][side]);
            free(prepared->after[set][side]);
        }
    }
    trial_free_types(&prepared->trial);
    free(prepared);
}

static buffer_t allocate(const trial_t *trial, int side)
{
    return buffer_new(trial->recipe.placements[side].memory, bytes_of(trial, side));
}

static buffer_t *buffer_of(prepared_t *prepared, int side)
{
    if (!prepared->buffers[side].data)
        prepared->buffers[side] = allocate(&prepared->trial, side);
    return &prepared->buffers[side];
}

void prepared_allocate(prepared_t *prepared)
{
    for (int side = 0; side < SIDES; side++)
        buffer_of(prepared, side);
}

void prepared_call(prepared_t *prepared, MPI_Comm comm, MPI_Request *request)
{
    const trial_t *trial = &prepared->trial;
    char *send = argument(trial, SEND, buffer_of(prepared, SEND)->data);
    char *receive = argument(trial, RECEIVE, buffer_of(prepared, RECEIVE)->data);
    int error = call_make(&trial->call, trial->recipe.form, send, receive, comm, request);
    CHECK(error == MPI_SUCCESS, "%s: error %d", recipe_describe(trial->team, &trial->recipe),
          error);
}

void prepared_load(prepared_t *prepared, int run)
{
    for (int side = 0; side < SIDES; side++) {
        const buffer_t *buffer = buffer_of(prepared, side);
        buffer_write(buffer, 0, prepared->before[run % DATA_SETS][side], buffer->bytes);
    }
}

/* MPI leaves undefined what follows the result of an in-place Reduce_scatter. */
static bool is_undefined(const trial_t *trial, int side, MPI_Aint place)
{
    return side == RECEIVE && trial->recipe.collective < REDUCTIONS && trial->in_place &&
           place >= trial->result_end && place < trial->regions[RECEIVE].high;
}

static void compare(const trial_t *trial, int side, const char *found, const char *expected)
{
    size_t bytes = bytes_of(trial, side);
    if (memcmp(found, expected, bytes) == 0)
        return;
    for (size_t i = 0; i < bytes; i++) {
        MPI_Aint place = (MPI_Aint)i - (MPI_Aint)origin_of(trial, side);
        CHECK(found[i] == expected[i] || is_undefined(trial, side, place),
              "%s: byte %ld of the %s buffer is %02x, not %02x",
              recipe_describe(trial->team, &trial->recipe), (long)place,
              side == SEND ? "send" : "receive", (unsigned char)found[i],
              (unsigned char)expected[i]);
    }
}

void prepared_check(const prepared_t *prepared, int run)
{
    for (int side = 0; side < SIDES; side++) {
        const buffer_t *buffer = &prepared->buffers[side];
        char *found = test_allocate(buffer->bytes, 1);
        buffer_read(buffer, 0, found, buffer->bytes);
        compare(&prepared->trial, side, found, prepared->after[run % DATA_SETS][side]);
        free(found);
    }
}

/* An allocator may fill other gaps first, so the misses are held until the address comes back. */
bool prepared_reallocate(prepared_t *prepared, int side)
{
    buffer_t *buffer = buffer_of(prepared, side), misses[MOST_ATTEMPTS];
    uintptr_t wanted = (uintptr_t)buffer->data;
    int missed = 0;
    buffer_free(buffer);
    *buffer = allocate(&prepared->trial, side);
    while ((uintptr_t)buffer->data != wanted && missed < MOST_ATTEMPTS) {
        misses[missed++] = *buffer;
        *buffer = allocate(&prepared->trial, side);
    }
    while (missed > 0)
        buffer_free(&misses[--missed]);
    return (uintptr_t)buffer->data == wanted;
}
