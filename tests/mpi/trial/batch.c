#include "tests/mpi/trial/trial.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum {
    GUARD = 64,
    X87_BYTES = 10,
    MOST_TRIALS = 1024
};

/* One allocation, what it should hold, and room to read it back. */
typedef struct {
    buffer_t buffer;
    size_t used;
    char *expected, *found;
} slab_t;

struct batch {
    slab_t slabs[SIDES][MEMORY_KINDS];
    trial_t *trials[MOST_TRIALS];
    int count;
    uint64_t loads;
};

static slab_t *slab_of(const trial_t *trial, int side)
{
    return &trial->batch->slabs[side][trial->recipe.placements[side].memory];
}

static size_t round_to_guard(size_t bytes)
{
    return (bytes + GUARD - 1) / GUARD * GUARD;
}

/* From the start of the guarded region to the address that MPI is given. */
static size_t origin_of(const trial_t *trial, int side)
{
    return GUARD + round_to_guard((size_t)-trial->regions[side].low) +
           (size_t)trial->recipe.placements[side].offset;
}

static size_t bytes_of(const trial_t *trial, int side)
{
    return round_to_guard(origin_of(trial, side) + (size_t)trial->regions[side].high + GUARD);
}

batch_t *batch_new(void)
{
    return test_allocate(1, sizeof(batch_t));
}

trial_t *batch_add(batch_t *batch, const team_t *team, const recipe_t *recipe)
{
    CHECK(batch->count < MOST_TRIALS, "a batch holds at most %d trials", MOST_TRIALS);
    trial_t *trial = batch->trials[batch->count++] = test_allocate(1, sizeof *trial);
    *trial =
        (trial_t){.recipe = *recipe, .team = team, .batch = batch, .request = MPI_REQUEST_NULL};
    trial_lay_out(trial);
    for (int side = 0; side < SIDES; side++) {
        trial->regions[side].start = slab_of(trial, side)->used;
        slab_of(trial, side)->used += bytes_of(trial, side);
    }
    return trial;
}

static void slab_release(slab_t *slab)
{
    buffer_free(&slab->buffer);
    free(slab->expected);
    free(slab->found);
}

static void slab_grow(slab_t *slab, memory_t kind)
{
    if (slab->used <= slab->buffer.bytes)
        return;
    size_t bytes = slab->buffer.bytes ? 2 * slab->used : slab->used;
    slab_release(slab);
    slab->buffer = buffer_new(kind, bytes);
    slab->expected = test_allocate(bytes, 1);
    slab->found = test_allocate(bytes, 1);
}

static char *expected_at(const trial_t *trial, int side)
{
    return slab_of(trial, side)->expected + trial->regions[side].start + origin_of(trial, side);
}

static void write_operands(const trial_t *trial, uint64_t seed)
{
    const recipe_t *recipe = &trial->recipe;
    MPI_Datatype type = trial->call.receive.types[0];
    int size, position = 0;
    MPI_Type_size(type, &size);
    int bytes = size * trial->inputs;
    char *packed = test_allocate((size_t)bytes, 1);
    values_fill(recipe->element, recipe->operation->values, trial->team->rank, seed, packed,
                (size_t)(bytes / recipe->element->size));
    MPI_Unpack(packed, bytes, &position, expected_at(trial, trial->in_place ? RECEIVE : SEND),
               trial->inputs, type, MPI_COMM_SELF);
    free(packed);
}

/* What MPI is given for one side, whose memory is at address. */
static char *argument(const trial_t *trial, int side, char *address)
{
    if (trial->regions[side].used)
        return address;
    if (trial->in_place)
        return MPI_IN_PLACE;
    return trial->recipe.null_if_unused ? NULL : address;
}

/* The host's ops may need aligned numbers, so the reference runs on aligned copies. */
static void run_reference(const trial_t *trial)
{
    char *copies[SIDES], *arguments[SIDES];
    for (int side = 0; side < SIDES; side++) {
        const region_t *region = &trial->regions[side];
        char *origin = slab_of(trial, side)->found + region->start + origin_of(trial, side) -
                       trial->recipe.placements[side].offset;
        copies[side] = origin + region->low;
        memcpy(copies[side], expected_at(trial, side) + region->low,
               (size_t)(region->high - region->low));
        arguments[side] = argument(trial, side, origin);
    }
    MPI_Request request = MPI_REQUEST_NULL;
    call_make(&trial->call, trial_meets_self_bug(trial) ? NONBLOCKING : BLOCKING, arguments[SEND],
              arguments[RECEIVE], trial->team->reference, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    const region_t *result = &trial->regions[RECEIVE];
    memcpy(expected_at(trial, RECEIVE) + result->low, copies[RECEIVE],
           (size_t)(result->high - result->low));
}

void batch_load(batch_t *batch)
{
    uint64_t state = random_fork(batch->trials[0]->recipe.seed + batch->loads++, world_rank);
    for (int side = 0; side < SIDES; side++)
        for (memory_t kind = 0; kind < MEMORY_KINDS; kind++) {
            slab_t *slab = &batch->slabs[side][kind];
            slab_grow(slab, kind);
            if (slab->used)
                random_fill(random_next(&state), slab->expected, slab->used);
        }
    for (int i = 0; i < batch->count; i++)
        if (batch->trials[i]->recipe.collective < REDUCTIONS)
            write_operands(batch->trials[i], random_next(&state));
    for (int side = 0; side < SIDES; side++)
        for (memory_t kind = 0; kind < MEMORY_KINDS; kind++) {
            slab_t *slab = &batch->slabs[side][kind];
            if (slab->used)
                buffer_write(&slab->buffer, 0, slab->expected, slab->used);
        }
    for (int i = 0; i < batch->count; i++)
        run_reference(batch->trials[i]);
}

/* Bytes that MPI leaves undefined: the padding of an x87 long double, and what follows the
 * result of an in-place Reduce_scatter. */
static bool is_undefined(const trial_t *trial, MPI_Aint place)
{
    const region_t *region = &trial->regions[RECEIVE];
    const element_t *element = trial->recipe.element;
    if (trial->recipe.collective >= REDUCTIONS || !region->used || place < region->low ||
        place >= region->high)
        return false;
    if (LDBL_MANT_DIG == 64 && element_is_host_only(element) && place % element->width >= X87_BYTES)
        return true;
    return trial->in_place && place >= trial->result_end;
}

static void compare(const trial_t *trial, int side)
{
    const slab_t *slab = slab_of(trial, side);
    const region_t *region = &trial->regions[side];
    const char *found = slab->found + region->start, *expected = slab->expected + region->start;
    size_t bytes = bytes_of(trial, side);
    if (memcmp(found, expected, bytes) == 0)
        return;
    for (size_t i = 0; i < bytes; i++) {
        MPI_Aint place = (MPI_Aint)i - (MPI_Aint)origin_of(trial, side);
        CHECK(found[i] == expected[i] || (side == RECEIVE && is_undefined(trial, place)),
              "%s: byte %ld of the %s%s buffer, which spans %ld to %ld, is %02x, not %02x",
              recipe_describe(trial->team, &trial->recipe), (long)place,
              region->used ? "" : "unused ", side == SEND ? "send" : "receive", (long)region->low,
              (long)region->high, (unsigned char)found[i], (unsigned char)expected[i]);
    }
}

void batch_check(batch_t *batch)
{
    for (int side = 0; side < SIDES; side++) {
        for (memory_t kind = 0; kind < MEMORY_KINDS; kind++) {
            slab_t *slab = &batch->slabs[side][kind];
            if (slab->used)
                buffer_read(&slab->buffer, 0, slab->found, slab->used);
        }
        for (int i = 0; i < batch->count; i++)
            compare(batch->trials[i], side);
    }
}

void batch_clear(batch_t *batch)
{
    while (batch->count > 0) {
        trial_t *trial = batch->trials[--batch->count];
        if (trial->request != MPI_REQUEST_NULL)
            MPI_Request_free(&trial->request);
        trial_free_types(trial);
        free(trial);
    }
    for (int side = 0; side < SIDES; side++)
        for (memory_t kind = 0; kind < MEMORY_KINDS; kind++)
            batch->slabs[side][kind].used = 0;
}

void batch_free(batch_t *batch)
{
    batch_clear(batch);
    for (int side = 0; side < SIDES; side++)
        for (memory_t kind = 0; kind < MEMORY_KINDS; kind++)
            slab_release(&batch->slabs[side][kind]);
    free(batch);
}

void *trial_buffer(const trial_t *trial, int side)
{
    char *region = slab_of(trial, side)->buffer.data + trial->regions[side].start;
    return argument(trial, side, region + origin_of(trial, side));
}
