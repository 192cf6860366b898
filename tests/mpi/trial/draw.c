#include "tests/mpi/trial/draw.h"

#include "tests/mpi/support/counters.h"

team_kind_t draw_team_kind(uint64_t seed)
{
    static const int percents[TEAM_KINDS] = {
        [TEAM_WORLD] = 62, [TEAM_REVERSED] = 12, [TEAM_HALVES] = 7, [TEAM_UNEVEN] = 9,
        [TEAM_SELF] = 2,   [TEAM_GRAPH] = 2,     [TEAM_LINE] = 2,   [TEAM_INTER] = 4};
    int roll = random_below(&seed, 100);
    team_kind_t kind = 0;
    while ((roll -= percents[kind]) >= 0)
        kind++;
    return kind == TEAM_INTER && world_size == 1 ? TEAM_WORLD : kind;
}

static collective_t draw_collective(uint64_t *state, team_kind_t kind)
{
    if (kind == TEAM_GRAPH || kind == TEAM_LINE)
        return DENSE_COLLECTIVES + random_below(state, COLLECTIVES - DENSE_COLLECTIVES);
    if (random_percent(state, 15))
        return random_percent(state, 70) ? ALLREDUCE : BCAST;
    collective_t collective = random_below(state, DENSE_COLLECTIVES);
    return kind == TEAM_INTER && (collective == SCAN || collective == EXSCAN) ? REDUCE : collective;
}

static void draw_element(uint64_t *state, recipe_t *recipe, const appetite_t *appetite)
{
    bool reduces = recipe->collective < REDUCTIONS;
    int operation = random_percent(state, 30) ? 0 : random_below(state, PREDEFINED_OPERATIONS);
    if (random_percent(state, appetite->staging_percent))
        operation = USER_COMMUTATIVE + random_below(state, 2);
    recipe->operation = operation_at(operation);
    /* Moving long doubles would show only that the host may not copy their padding. */
    do
        recipe->element = element_at(random_below(state, element_count()));
    while (reduces ? !operation_takes(recipe->operation, recipe->element)
                   : element_is_host_only(recipe->element));
}

/* As many short messages as long ones, and either many small groups or a few large ones. */
static void draw_size(uint64_t *state, recipe_t *recipe, const appetite_t *appetite, bool derived)
{
    int most = appetite->most_bytes / recipe->element->size + 1;
    int limit = most >> random_below(state, 32 - __builtin_clz((unsigned)most));
    int elements = 1 + random_below(state, limit);
    recipe->group = 1;
    if (derived && random_percent(state, 30))
        recipe->group = elements / (1 + random_below(state, 3)) + 1;
    else if (derived)
        recipe->group = 1 + random_below(state, 12);
    recipe->count = random_percent(state, 3) ? 0 : (elements + recipe->group - 1) / recipe->group;
}

typedef struct {
    bool derived, misaligned, unexported, host;
} mood_t;

static placement_t draw_placement(uint64_t *state, const recipe_t *recipe, mood_t mood)
{
    placement_t placement = {.memory = random_percent(state, 70) ? MEMORY_DEVICE : MEMORY_PIECE};
    if (mood.unexported && random_percent(state, 50))
        placement.memory = MEMORY_POOL + random_below(state, 3);
    if (mood.host && random_percent(state, 40))
        placement.memory = MEMORY_PINNED + random_below(state, 2);
    if (mood.derived && random_percent(state, 70))
        placement.shape = random_below(state, SHAPES);
    if (!mood.misaligned || random_percent(state, 30))
        return placement;
    /* Ops on the host may rely on the alignment that C promises them. */
    bool natural = recipe->collective < REDUCTIONS && !memory_is_device(placement.memory);
    int unit = natural || random_percent(state, 50) ? recipe->element->width : 1;
    placement.offset = unit * (1 + random_below(state, 7));
    return placement;
}

/* Open MPI's own set-up makes such calls in no fixed order, so the plug-in stages them. */
static bool looks_internal(const recipe_t *recipe)
{
    MPI_Op op = recipe->operation->op;
    int elements = recipe->count * recipe->group;
    if (recipe->form == BLOCKING)
        return false;
    if (recipe->collective == BCAST)
        return elements * recipe->element->size == (int)sizeof(int);
    return recipe->collective <= REDUCE && elements == 1 && recipe->element->type == MPI_INT &&
           (op == MPI_MIN || op == MPI_MAX);
}

draw_t draw_recipe(uint64_t seed, team_kind_t kind, const appetite_t *appetite)
{
    uint64_t state = random_fork(seed, 0), own = random_fork(seed, (uint64_t)world_rank + 1);
    recipe_t recipe = {.seed = seed};
    recipe.collective = draw_collective(&state, kind);
    recipe.form = random_below(&state, FORMS);
    recipe.root = random_below(&state, 2 * MOST_PEERS);
    recipe.in_place = random_percent(&state, 25);
    recipe.null_if_unused = random_percent(&own, 50);
    draw_element(&state, &recipe, appetite);

    bool reduces = recipe.collective < REDUCTIONS;
    bool user_op = reduces && !recipe.operation->families;
    mood_t mood;
    mood.derived = random_percent(&state, 40) && (user_op || !reduces);
    mood.misaligned = random_percent(&state, 40);
    mood.unexported = random_percent(&state, appetite->unexported_percent);
    mood.host = random_percent(&state, appetite->staging_percent);
    draw_size(&state, &recipe, appetite, mood.derived);
    for (int side = 0; side < SIDES; side++)
        recipe.placements[side] = draw_placement(&own, &recipe, mood);
    /* Open MPI's collectives on an intercommunicator assume one type throughout a group. */
    if (reduces || kind == TEAM_INTER)
        recipe_shape(&recipe, mood.derived ? random_below(&state, SHAPES) : SHAPE_PLAIN);

    bool staged = kind >= TEAM_SELF || mood.host || user_op || looks_internal(&recipe) ||
                  (reduces && element_is_host_only(recipe.element));
    /* Open MPI's nonblocking in-place Alltoallv and Alltoallw hang on an empty block. */
    recipe.no_empty_blocks = (staged || !expecting_gpu()) && recipe.in_place &&
                             recipe.form != BLOCKING && recipe.collective >= ALLTOALLV;
    return (draw_t){.recipe = recipe, .suits_gpu = !staged};
}
