/* Seeded rounds of one-sided epochs. Each round runs on host memory and then on memory of random
 * kinds, and must leave the same bytes in every window and every result buffer both times.
 * --seed=N --first=N --rounds=N --largest=ELEMENTS; --late starts CUDA after MPI_Init; --apart is
 * for ranks on several hosts, which cannot have a shared window; --flush-requests is for osc/ucx,
 * whose own requests can complete before their data has moved. */
#include "tests/mpi/support/memory.h"
#include "tests/mpi/trial/shapes.h"

#include <stdlib.h>
#include <string.h>

enum {
    EPOCHS = 3,
    SLOTS = 5, /* of each rank's window; within an epoch a slot has one use */
    MOST_IN_SLOT = 4,
    MOST_RANKS = 8
};

typedef enum {
    PUT,
    GET,
    ACCUMULATE,
    GET_ACCUMULATE,
    FETCH_AND_OP,
    COMPARE_AND_SWAP
} call_t;

/* Those whose outcome MPI defines. */
typedef enum {
    USE_ONE_PUT,
    USE_GETS,
    USE_CHAIN, /* atomic calls of one origin, which keep their order */
    USE_SWAPS,
    USE_CONTENDED,
    USE_COUNT
} use_t;

typedef enum {
    SYNC_FENCE,
    SYNC_POST,
    SYNC_LOCK,
    SYNC_LOCK_ALL,
    SYNC_COUNT
} sync_t;

typedef struct {
    shape_t shape;
    memory_t kind;
    uint64_t seed;
    buffer_t buffer;
} side_t;

typedef struct {
    call_t call;
    MPI_Op op;
    MPI_Datatype element;
    int origin, target, slot, elements, flush;
    bool with_request;
    shape_t target_shape;
    side_t sent, compared, result;
    MPI_Request request;
    char *expected;
} access_t;

typedef struct {
    sync_t sync;
    int count;
    access_t accesses[MOST_RANKS * SLOTS * MOST_IN_SLOT];
    char *expected;
} epoch_t;

typedef struct {
    uint64_t seed;
    int flavor, most_elements, units[MOST_RANKS];
    memory_t kinds[MOST_RANKS];
    epoch_t epochs[EPOCHS];
    /* The rest belongs to one run. */
    bool on_host;
    MPI_Win window;
    buffer_t memory;
    MPI_Aint bases[MOST_RANKS];
} round_t;

#define FOR_OWN(epoch, access)                                                                     \
    for (access_t * (access) = (epoch)->accesses; (access) < (epoch)->accesses + (epoch)->count;   \
         (access)++)                                                                               \
        if ((access)->origin == world_rank)

/* Room for any shape of the widest element. */
static size_t room_for(int elements)
{
    return (4 * (size_t)elements + 64) * sizeof(uint64_t);
}

static memory_t draw_memory(uint64_t *state)
{
    return random_percent(state, 65) ? MEMORY_DEVICE : (memory_t)random_below(state, MEMORY_KINDS);
}

static shape_t draw_shape(uint64_t *state, call_t call)
{
    /* The elements of an atomic call must be aligned. */
    int shapes = call >= FETCH_AND_OP ? 1 : call >= ACCUMULATE ? SHAPE_ODD : SHAPES;
    return random_percent(state, 60) ? SHAPE_PLAIN : (shape_t)random_below(state, shapes);
}

static side_t draw_side(uint64_t *state, call_t call)
{
    side_t side = {.shape = draw_shape(state, call)};
    side.kind = draw_memory(state);
    side.seed = random_next(state);
    return side;
}

static call_t draw_call(uint64_t *state, use_t use, MPI_Datatype element)
{
    switch (use) {
    case USE_ONE_PUT:
        return PUT;
    case USE_GETS:
        return GET;
    case USE_CHAIN:
        return (call_t)(ACCUMULATE + random_below(state, element == MPI_2INT ? 2 : 3));
    case USE_SWAPS:
        return random_percent(state, 70) ? COMPARE_AND_SWAP : FETCH_AND_OP;
    default:
        return ACCUMULATE;
    }
}

static void draw_slot(uint64_t *state, const round_t *round, epoch_t *epoch, int target, int slot)
{
    const MPI_Datatype elements[] = {MPI_UINT32_T, MPI_UINT64_T, MPI_2INT, MPI_UINT8_T};
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_BXOR, MPI_PROD, MPI_REPLACE};
    use_t use = (use_t)random_below(state, USE_COUNT);
    MPI_Datatype element = elements[random_below(state, use == USE_SWAPS   ? 2
                                                        : use >= USE_CHAIN ? 3
                                                                           : 4)];
    MPI_Op op = ops[random_below(state, LENGTH(ops) - (use == USE_CONTENDED))];
    op = use == USE_SWAPS ? MPI_REPLACE : element == MPI_2INT ? MPI_MAXLOC : op;
    /* In short blocks, osc/rdma gets unsigned maxima and 64-bit bitwise ops wrong. */
    if (op == MPI_MAX) {
        element = element == MPI_UINT32_T ? MPI_INT32_T : MPI_INT64_T;
    } else if (op == MPI_BXOR) {
        element = MPI_UINT32_T;
    }
    int origin = random_below(state, world_size);
    int count = use == USE_ONE_PUT ? 1 : 1 + random_below(state, MOST_IN_SLOT);
    for (int i = 0; i < count; i++) {
        access_t *access = &epoch->accesses[epoch->count++];
        call_t call = draw_call(state, use, element);
        *access = (access_t){call, op, element, origin, target, slot, .elements = 1};
        if (use == USE_GETS || use == USE_CONTENDED) {
            access->origin = random_below(state, world_size);
        }
        if ((call == GET_ACCUMULATE || call == FETCH_AND_OP) && random_percent(state, 25)) {
            access->op = MPI_NO_OP;
        }
        access->elements += call < FETCH_AND_OP ? random_below(state, round->most_elements) : 0;
        access->flush = random_below(state, 16);
        access->with_request = epoch->sync >= SYNC_LOCK && random_percent(state, 30);
        access->target_shape = draw_shape(state, call);
        access->sent = draw_side(state, call);
        access->compared = draw_side(state, call);
        access->result = draw_side(state, call);
        if (i > 0 && random_percent(state, 70)) {
            access->compared.seed = access[-1].sent.seed; /* so that some swaps succeed */
        }
    }
}

static bool has_own_memory(const round_t *round)
{
    return round->flavor == MPI_WIN_FLAVOR_CREATE || round->flavor == MPI_WIN_FLAVOR_DYNAMIC;
}

static void draw_round(round_t *round, uint64_t seed)
{
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE,  MPI_WIN_FLAVOR_CREATE,  MPI_WIN_FLAVOR_CREATE,
                           MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_ALLOCATE,
                           MPI_WIN_FLAVOR_SHARED};
    int largest = (int)option_number("largest", 12000);
    const int sizes[] = {6, 200, largest / 4, largest};
    uint64_t state = round->seed = seed;
    round->flavor = flavors[random_below(&state, LENGTH(flavors) - !!option_number("apart", 0))];
    round->most_elements = sizes[random_below(&state, LENGTH(sizes))];
    for (int rank = 0; rank < world_size; rank++) {
        round->units[rank] =
            round->flavor == MPI_WIN_FLAVOR_DYNAMIC ? 1 : 1 << random_below(&state, 4);
        round->kinds[rank] = has_own_memory(round) ? draw_memory(&state) : MEMORY_HOST;
    }
    for (epoch_t *epoch = round->epochs; epoch < round->epochs + EPOCHS; epoch++) {
        epoch->sync = (sync_t)random_below(&state, SYNC_COUNT);
        for (int slot = 0; slot < SLOTS * world_size; slot++) {
            if (random_percent(&state, 70)) {
                draw_slot(&state, round, epoch, slot % world_size, slot / world_size);
            }
        }
    }
}

/* The host's run leaves its bytes in `*expected`, and the other run frees them. */
static bool is_as_on_host(const buffer_t *buffer, char **expected)
{
    char *bytes = test_allocate(buffer->bytes, 1);
    buffer_read(buffer, 0, bytes, buffer->bytes);
    if (*expected == NULL) {
        *expected = bytes;
        return true;
    }
    bool same = memcmp(bytes, *expected, buffer->bytes) == 0;
    free(bytes);
    free(*expected);
    return same;
}

typedef struct {
    MPI_Aint start;
    int count;
    MPI_Datatype type;
} layout_t;

static layout_t lay_out(const access_t *access, shape_t shape)
{
    if (shape == SHAPE_PLAIN) {
        return (layout_t){0, access->elements, access->element};
    }
    MPI_Aint lowest, extent;
    MPI_Datatype type = shape_create(shape, access->element, access->elements);
    MPI_Type_get_true_extent(type, &lowest, &extent);
    return (layout_t){lowest < 0 ? (7 - lowest) / 8 * 8 : 0, 1, type};
}

/* Such calls are steered round the faults of Open MPI 5.0.7's osc/rdma. */
static bool may_bypass_plugin(const round_t *round, const access_t *access)
{
    bool reads_origin = access->call != GET && access->op != MPI_NO_OP;
    const side_t *side = reads_origin ? &access->sent : &access->result;
    return round->on_host ||
           (!memory_is_device(round->kinds[access->target]) && !memory_is_device(side->kind));
}

/* osc/rdma loses its place in an accumulate whose origin has gaps. */
static void close_gaps(access_t *access, layout_t *layout)
{
    buffer_t *buffer = &access->sent.buffer;
    char *packed = test_allocate(buffer->bytes, 1);
    int bytes = 0;
    MPI_Pack(buffer->data + layout->start, 1, layout->type, packed, (int)buffer->bytes, &bytes,
             MPI_COMM_WORLD);
    buffer_write(buffer, 0, packed, (size_t)bytes);
    free(packed);
    MPI_Type_free(&layout->type);
    *layout = lay_out(access, SHAPE_PLAIN);
}

static void issue(const round_t *round, access_t *a)
{
    layout_t layouts[] = {lay_out(a, a->sent.shape), lay_out(a, a->result.shape),
                          lay_out(a, a->target_shape)};
    if (a->call >= ACCUMULATE && a->sent.shape != SHAPE_PLAIN && may_bypass_plugin(round, a)) {
        close_gaps(a, &layouts[0]);
    }
    char *sent = a->sent.buffer.data + layouts[0].start;
    char *result = a->result.buffer.data + layouts[1].start;
    MPI_Aint place = a->slot * (MPI_Aint)room_for(round->most_elements) + layouts[2].start;
    place = round->bases[a->target] + place / round->units[a->target];
#define SENT sent, layouts[0].count, layouts[0].type
#define RESULT result, layouts[1].count, layouts[1].type
#define TARGET a->target, place, layouts[2].count, layouts[2].type
#define EITHER(plain, with, ...)                                                                   \
    (a->with_request ? with(__VA_ARGS__, round->window, &a->request)                               \
                     : plain(__VA_ARGS__, round->window))
    if (a->call == PUT) {
        EITHER(MPI_Put, MPI_Rput, SENT, TARGET);
    } else if (a->call == GET) {
        EITHER(MPI_Get, MPI_Rget, RESULT, TARGET);
    } else if (a->call == ACCUMULATE) {
        EITHER(MPI_Accumulate, MPI_Raccumulate, SENT, TARGET, a->op);
    } else if (a->call == GET_ACCUMULATE) {
        EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, SENT, RESULT, TARGET, a->op);
    } else if (a->call == FETCH_AND_OP) {
        MPI_Fetch_and_op(sent, result, a->element, a->target, place, a->op, round->window);
    } else {
        MPI_Compare_and_swap(sent, a->compared.buffer.data, result, a->element, a->target, place,
                             round->window);
    }
    for (int i = 0; i < LENGTH(layouts); i++) {
        if (layouts[i].type != a->element) {
            MPI_Type_free(&layouts[i].type);
        }
    }
}

/* The origin's buffers are checked, and spoilt, as soon as MPI allows. */
static void finish(access_t *a)
{
    if (a->result.buffer.data == NULL) {
        return;
    }
    CHECK(is_as_on_host(&a->result.buffer, &a->expected),
          "call %d on %d elements in slot %d of rank %d fetches other bytes: from %s to %s, %s",
          a->call, a->elements, a->slot, a->target, shape_name(a->target_shape),
          shape_name(a->result.shape), memory_name(a->result.kind));
    buffer_set_random(&a->sent.buffer, 0);
    buffer_free(&a->sent.buffer);
    buffer_free(&a->compared.buffer);
    buffer_free(&a->result.buffer);
    a->result.buffer.data = NULL;
}

static void issue_passively(const round_t *round, access_t *access, sync_t sync)
{
    issue(round, access);
    if (access->with_request && may_bypass_plugin(round, access) &&
        option_number("flush-requests", 0)) {
        MPI_Win_flush_local(access->target, round->window);
    }
    /* osc/rdma's MPI_Win_flush_all overlooks targets that were locked one by one. */
    if (access->flush < (sync == SYNC_LOCK && may_bypass_plugin(round, access) ? 4 : 2)) {
        (access->flush % 2 == 0 ? MPI_Win_flush : MPI_Win_flush_local)(access->target,
                                                                       round->window);
    } else if (access->flush < 4) {
        (access->flush == 2 ? MPI_Win_flush_all : MPI_Win_flush_local_all)(round->window);
    } else if (access->flush < 10 && access->request != MPI_REQUEST_NULL) {
        MPI_Wait(&access->request, MPI_STATUS_IGNORE);
    } else {
        return;
    }
    finish(access);
}

static void run_active_target(const round_t *round, epoch_t *epoch)
{
    MPI_Group all;
    MPI_Win_get_group(round->window, &all);
    if (epoch->sync == SYNC_FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, round->window);
    } else {
        MPI_Win_post(all, 0, round->window);
        MPI_Win_start(all, 0, round->window);
    }
    FOR_OWN(epoch, access)
    {
        issue(round, access);
    }
    if (epoch->sync == SYNC_FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, round->window);
    } else {
        MPI_Win_complete(round->window);
        MPI_Win_wait(round->window);
    }
    MPI_Group_free(&all);
}

static void run_passive_target(const round_t *round, epoch_t *epoch)
{
    if (epoch->sync == SYNC_LOCK_ALL) {
        MPI_Win_lock_all(0, round->window);
    }
    for (int target = 0; target < world_size; target++) {
        if (epoch->sync == SYNC_LOCK) {
            int mode = (target + world_rank) % 3 == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED;
            MPI_Win_lock(mode, target, 0, round->window);
        }
        FOR_OWN(epoch, access)
        {
            if (access->target == target) {
                issue_passively(round, access, epoch->sync);
            }
        }
        if (epoch->sync == SYNC_LOCK) {
            MPI_Win_unlock(target, round->window);
        }
    }
    if (epoch->sync == SYNC_LOCK_ALL) {
        MPI_Win_unlock_all(round->window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void run_epoch(const round_t *round, epoch_t *epoch)
{
    FOR_OWN(epoch, access)
    {
        side_t *sides[] = {&access->sent, &access->compared, &access->result};
        for (int i = 0; i < LENGTH(sides); i++) {
            sides[i]->buffer = buffer_new(round->on_host ? MEMORY_HOST : sides[i]->kind,
                                          room_for(access->elements));
            buffer_set_random(&sides[i]->buffer, sides[i]->seed);
        }
        access->request = MPI_REQUEST_NULL;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    (epoch->sync < SYNC_LOCK ? run_active_target : run_passive_target)(round, epoch);
    CHECK(is_as_on_host(&round->memory, &epoch->expected),
          "epoch %d (synchronisation %d) leaves other bytes in the window: flavor %d, %s memory",
          (int)(epoch - round->epochs), epoch->sync, round->flavor,
          memory_name(round->memory.kind));
    FOR_OWN(epoch, access)
    {
        MPI_Wait(&access->request, MPI_STATUS_IGNORE);
        finish(access);
    }
}

static void run(round_t *round, bool on_host)
{
    bool own_memory = has_own_memory(round);
    round->on_host = on_host;
    MPI_Aint bytes = SLOTS * (MPI_Aint)room_for(round->most_elements), base = 0;
    int unit = round->units[world_rank];
    buffer_t *memory = &round->memory;
    *memory = own_memory ? buffer_new(on_host ? MEMORY_HOST : round->kinds[world_rank], bytes)
                         : (buffer_t){.bytes = bytes, .kind = MEMORY_HOST};
    if (round->flavor == MPI_WIN_FLAVOR_CREATE) {
        MPI_Win_create(memory->data, bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &round->window);
    } else if (round->flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &round->window);
        MPI_Win_attach(round->window, memory->data, bytes);
        MPI_Get_address(memory->data, &base);
    } else {
        (round->flavor == MPI_WIN_FLAVOR_SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(
            bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &memory->data, &round->window);
    }
    MPI_Allgather(&base, 1, MPI_AINT, round->bases, 1, MPI_AINT, MPI_COMM_WORLD);
    buffer_set_random(memory, random_fork(round->seed, (uint64_t)world_rank));
    for (int i = 0; i < EPOCHS; i++) {
        test_note("epoch %d on %s", i, on_host ? "the host" : "devices");
        run_epoch(round, &round->epochs[i]);
    }
    if (round->flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        MPI_Win_detach(round->window, memory->data);
    }
    MPI_Win_free(&round->window);
    if (own_memory) {
        buffer_free(memory);
    }
}

int main(int argc, char **argv)
{
    test_setup(argc, argv);
    CHECK(world_size <= MOST_RANKS, "start at most %d ranks", MOST_RANKS);
    if (!option_number("late", 0)) {
        gpu_start();
    }
    MPI_Init(NULL, NULL);
    gpu_start();
    long seed = option_number("seed", 1), first = option_number("first", 0);
    for (long index = first; index < first + option_number("rounds", 20); index++) {
        test_replay("--seed=%ld --first=%ld --rounds=1", seed, index);
        round_t *round = test_allocate(1, sizeof *round);
        draw_round(round, random_fork((uint64_t)seed, (uint64_t)index));
        run(round, true);
        run(round, false);
        free(round);
    }
    return MPI_Finalize();
}
