/* Turns a recipe into this rank's counts, displacements and types. */
#include "tests/mpi/trial/trial.h"

enum {
    EVERYONE = -1
};

typedef enum {
    EVEN,
    UNEVEN, /* a count and a place for each block */
    TYPED   /* and a type */
} variety_t;

static variety_t variety_of(collective_t collective)
{
    switch (collective) {
    case ALLTOALLW:
    case NEIGHBOR_ALLTOALLW:
        return TYPED;
    case REDUCE_SCATTER:
    case ALLGATHERV:
    case GATHERV:
    case SCATTERV:
    case ALLTOALLV:
    case NEIGHBOR_ALLGATHERV:
    case NEIGHBOR_ALLTOALLV:
        return UNEVEN;
    default:
        return EVEN;
    }
}

/*
 * With --enlarge=BYTES, every block that is not empty grows by that much, which takes a test past
 * the plug-in's size thresholds. --enlarge-percent=N limits that to some of the trials.
 */
static int enlarged(const recipe_t *recipe, int groups)
{
    uint64_t state = random_fork(recipe->seed, (uint64_t)recipe->count);
    if (groups == 0 || !random_percent(&state, (int)option_number("enlarge-percent", 100)))
        return groups;
    long group_bytes = (long)recipe->group * recipe->element->size;
    return groups + (int)((option_number("enlarge", 0) + group_bytes - 1) / group_bytes);
}

/* The groups that one rank sends another, which both work out alike. */
static int groups_drawn(const recipe_t *recipe, int from, int to)
{
    if (variety_of(recipe->collective) == EVEN)
        return recipe->count;
    if (recipe->block)
        return recipe->block(from, to);
    bool swap = recipe->in_place && from > to; /* In place, a pair exchanges equal amounts. */
    uint64_t state = random_fork(random_fork(recipe->seed, (uint64_t)(swap ? to : from)),
                                 (uint64_t)(swap ? from : to));
    if (recipe->no_empty_blocks && recipe->count > 0)
        return 1 + random_below(&state, recipe->count);
    return random_percent(&state, 20) ? 0 : random_below(&state, recipe->count + 1);
}

static int groups_between(const trial_t *trial, int from, int to)
{
    return enlarged(&trial->recipe, groups_drawn(&trial->recipe, from, to));
}

static void set_block(trial_t *trial, int side, int index, shape_t shape, int groups)
{
    const recipe_t *recipe = &trial->recipe;
    blocks_t *blocks = side == SEND ? &trial->call.send : &trial->call.receive;
    MPI_Datatype *made = &trial->made[side][shape];
    if (shape != SHAPE_PLAIN && !*made)
        *made = shape_create(shape, recipe->element->type, recipe->group);
    blocks->types[index] = shape == SHAPE_PLAIN ? recipe->element->type : *made;
    blocks->counts[index] = shape == SHAPE_PLAIN ? groups * recipe->group : groups;
}

static void cover(region_t *region, MPI_Aint place, int count, MPI_Datatype type)
{
    MPI_Aint lower, extent, true_lower, true_extent;
    if (count == 0)
        return;
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Type_get_true_extent(type, &true_lower, &true_extent);
    MPI_Aint low = place + true_lower, high = low + (count - 1) * extent + true_extent;
    region->low = low < region->low ? low : region->low;
    region->high = high > region->high ? high : region->high;
}

bool trial_meets_self_bug(const trial_t *trial)
{
    return trial->recipe.collective == ALLTOALLW && trial->team->size == 1 &&
           !trial->team->is_inter;
}

/* Uneven blocks lie in a rotated order, with gaps between some. */
static void place_blocks(trial_t *trial, int side, int count, variety_t variety)
{
    blocks_t *blocks = side == SEND ? &trial->call.send : &trial->call.receive;
    uint64_t state = random_fork(trial->recipe.seed, (uint64_t)world_rank * SIDES + (uint64_t)side);
    bool dense = variety == EVEN || random_percent(&state, 30);
    bool at_zero = trial_meets_self_bug(trial) &&
                   !(memory_is_device(trial->recipe.placements[SEND].memory) &&
                     memory_is_device(trial->recipe.placements[RECEIVE].memory));
    int first = dense ? 0 : random_below(&state, MOST_PEERS);
    MPI_Aint next = 0, lower, extent;
    for (int step = 0; step < count; step++) {
        int i = (first + step) % count;
        MPI_Type_get_extent(blocks->types[i], &lower, &extent);
        next += dense ? 0 : random_below(&state, 3) * extent;
        blocks->byte_places[i] = at_zero ? 0 : variety == TYPED ? next - lower : next;
        blocks->places[i] = (int)(blocks->byte_places[i] / (variety == TYPED ? 1 : extent));
        cover(&trial->regions[side], blocks->byte_places[i], blocks->counts[i], blocks->types[i]);
        next += blocks->counts[i] * extent;
    }
}

static void one_block(trial_t *trial, int side, int from, int to)
{
    int groups = groups_between(trial, from, to);
    set_block(trial, side, 0, trial->recipe.placements[side].shape, groups);
    place_blocks(trial, side, 1, EVEN);
}

/* A block for each peer; me is this rank, or EVERYONE where all ranks get the same blocks. */
static void peer_blocks(trial_t *trial, int side, const peers_t *peers, int me)
{
    variety_t variety = variety_of(trial->recipe.collective);
    shape_t shape = trial->recipe.placements[side].shape;
    set_block(trial, side, 0, SHAPE_PLAIN, 0); /* a rank without neighbours still names a type */
    for (int i = 0; i < peers->count; i++) {
        int peer = peers->world_ranks[i];
        int groups = groups_between(trial, side == SEND ? me : peer, side == SEND ? peer : me);
        set_block(trial, side, i, shape, groups);
        if (variety == TYPED && shape != SHAPE_PLAIN)
            shape = shape % (SHAPES - 1) + 1;
    }
    place_blocks(trial, side, peers->count, variety);
}

static void lay_out_movement(trial_t *trial)
{
    const team_t *team = trial->team;
    collective_t collective = trial->recipe.collective;
    bool dense = collective < DENSE_COLLECTIVES;
    const peers_t *sources = dense ? &team->members : &team->sources;
    const peers_t *targets = dense ? &team->members : &team->targets;
    if (collective == BCAST) {
        one_block(trial, RECEIVE, EVERYONE, EVERYONE);
    } else if (collective == SCATTER || collective == SCATTERV) {
        peer_blocks(trial, SEND, targets, EVERYONE);
        one_block(trial, RECEIVE, EVERYONE, world_rank);
    } else if (collective <= GATHERV || collective == NEIGHBOR_ALLGATHER ||
               collective == NEIGHBOR_ALLGATHERV) {
        one_block(trial, SEND, world_rank, EVERYONE);
        peer_blocks(trial, RECEIVE, sources, EVERYONE);
    } else {
        peer_blocks(trial, SEND, targets, world_rank);
        peer_blocks(trial, RECEIVE, sources, world_rank);
    }
}

/* Both groups of an intercommunicator must scatter the same total. */
static int scattered_groups(const trial_t *trial, int rank)
{
    const team_t *team = trial->team;
    if (!team->is_inter)
        return groups_between(trial, EVERYONE, team->members.world_ranks[rank]);
    int even = trial->recipe.count * team->members.count;
    if (trial->recipe.collective == REDUCE_SCATTER_BLOCK || team->size == 1 || rank > 1)
        return even;
    return rank == 0 ? even - even / 2 : even + even / 2;
}

static void lay_out_reduction(trial_t *trial)
{
    const recipe_t *recipe = &trial->recipe;
    const blocks_t *blocks = &trial->call.receive;
    bool scatters =
        recipe->collective == REDUCE_SCATTER || recipe->collective == REDUCE_SCATTER_BLOCK;
    for (int i = 0; i < (scatters ? trial->team->size : 1); i++) {
        int groups = scatters ? scattered_groups(trial, i) : enlarged(recipe, recipe->count);
        set_block(trial, RECEIVE, i, recipe->placements[RECEIVE].shape, groups);
        trial->inputs += blocks->counts[i];
    }
    int outputs = blocks->counts[scatters ? trial->team->rank : 0];
    region_t *result = &trial->regions[RECEIVE];
    cover(&trial->regions[SEND], 0, trial->inputs, blocks->types[0]);
    cover(result, 0, outputs, blocks->types[0]);
    trial->result_end = outputs ? result->high : trial->regions[SEND].low;
    if (trial->in_place)
        cover(result, 0, trial->inputs, blocks->types[0]);
    trial->call.op = recipe->operation->op;
}

static int root_argument(const trial_t *trial)
{
    const team_t *team = trial->team;
    int root = trial->recipe.root;
    if (!team->is_inter)
        return root % team->size;
    if (team->leads != (root % 2 == 0))
        return root / 2 % team->members.count;
    return root / 2 % team->size == team->rank ? MPI_ROOT : MPI_PROC_NULL;
}

static void choose_roles(trial_t *trial)
{
    const team_t *team = trial->team;
    collective_t collective = trial->recipe.collective;
    int root = trial->call.root = root_argument(trial);
    bool is_root = root == (team->is_inter ? MPI_ROOT : team->rank), is_leaf = root >= 0;
    bool gathers = collective == REDUCE || collective == GATHER || collective == GATHERV;
    bool scatters = collective == SCATTER || collective == SCATTERV;
    trial->in_place = trial->recipe.in_place && !team->is_inter && collective != BCAST &&
                      collective < DENSE_COLLECTIVES && (is_root || !(gathers || scatters));
    trial->regions[SEND].used = gathers ? is_leaf : scatters ? is_root : collective != BCAST;
    trial->regions[RECEIVE].used = gathers ? is_root : scatters ? is_leaf : true;
    if (trial->in_place)
        trial->regions[scatters ? RECEIVE : SEND].used = false;
}

void trial_lay_out(trial_t *trial)
{
    trial->call.collective = trial->recipe.collective;
    choose_roles(trial);
    if (trial->recipe.collective < REDUCTIONS)
        lay_out_reduction(trial);
    else
        lay_out_movement(trial);
    for (int side = 0; side < SIDES; side++) {
        const region_t *region = &trial->regions[side];
        trial->has_data |= region->used && region->high > region->low;
    }
}
