#include "tests/mpi/generator/tasks.h"

ranks_t ranks_of(const peers_t *members)
{
    ranks_t ranks = 0;
    for (int i = 0; i < members->count; i++)
        ranks |= only(members->world_ranks[i]);
    return ranks;
}

/* As many small numbers as large ones. */
static int draw_count(uint64_t *state, int most)
{
    int limit = most >> random_below(state, 32 - __builtin_clz((unsigned)most));
    return 1 + random_below(state, limit);
}

static void draw_element(recipe_t *recipe, uint64_t *state)
{
    MPI_Datatype types[] = {MPI_INT, MPI_FLOAT, MPI_DOUBLE, MPI_INT64_T, MPI_UINT32_T};
    recipe->operation =
        operation_at(random_percent(state, 50) ? 0 : random_below(state, OPERATIONS));
    if (recipe->operation->op == MPI_MINLOC || recipe->operation->op == MPI_MAXLOC) {
        recipe->element = element_of(MPI_2INT);
        return;
    }
    do
        recipe->element = element_of(types[random_below(state, LENGTH(types))]);
    while (!operation_takes(recipe->operation, recipe->element));
}

/* All ranks use one type, since coll/tuned fails on host buffers where types differ. Alltoallw
 * would go on to the shapes that Open MPI itself moves wrongly. */
static void draw_type(recipe_t *recipe, uint64_t *state)
{
    draw_element(recipe, state);
    recipe->group = 1;
    if (recipe->collective < REDUCTIONS || recipe->collective == ALLTOALLW ||
        !random_percent(state, 20))
        return;
    recipe->group = 1 + random_below(state, 12);
    recipe_shape(recipe, random_below(state, SHAPE_ODD));
}

static memory_t draw_memory(uint64_t *state, bool on_host, bool rare_kinds)
{
    if (rare_kinds && random_percent(state, 50))
        return on_host ? MEMORY_PINNED : MEMORY_POOL + random_below(state, 3);
    if (on_host)
        return MEMORY_HOST;
    return random_percent(state, 50) ? MEMORY_DEVICE : MEMORY_PIECE;
}

static void draw_memories(task_t *task, uint64_t *state, stretch_t stretch, const bounds_t *bounds)
{
    bool rare_kinds = random_percent(state, 10);
    for (int rank = 0; rank < bounds->ranks; rank++) {
        bool on_host = stretch == MIXED ? random_percent(state, 40) : stretch == ALL_ON_HOST;
        for (int side = 0; side < SIDES; side++) {
            on_host ^= stretch == MIXED && random_percent(state, 15);
            memory_t memory = draw_memory(state, on_host, rare_kinds);
            task->collective.memory[rank][side] = bounds->host_only ? MEMORY_HOST : memory;
        }
    }
}

void draw_collective(task_t *task, uint64_t *state, stretch_t stretch, const bounds_t *bounds)
{
    recipe_t *recipe = &task->collective.recipe;
    *recipe = (recipe_t){.seed = random_next(state), .form = task->form};
    recipe->collective = random_below(state, DENSE_COLLECTIVES);
    if (random_percent(state, 30))
        recipe->collective = random_percent(state, 60) ? ALLREDUCE : BCAST;
    recipe->root = random_below(state, __builtin_popcount(task->ranks));
    recipe->in_place = random_percent(state, 20);
    recipe->null_if_unused = random_percent(state, 50);
    /* Open MPI's nonblocking in-place Alltoallv and Alltoallw hang on an empty block. */
    recipe->no_empty_blocks = recipe->in_place && recipe->collective >= ALLTOALLV;
    draw_type(recipe, state);
    if (!random_percent(state, 3))
        recipe->count =
            draw_count(state, bounds->most_bytes / recipe->element->size / recipe->group + 1);
    draw_memories(task, state, stretch, bounds);
}

void draw_neighborhood(task_t *task)
{
    recipe_t *recipe = &task->collective.recipe;
    uint64_t state = random_fork(recipe->seed, MOST_PEERS);
    if (random_percent(&state, 60)) {
        recipe->collective =
            DENSE_COLLECTIVES + random_below(&state, COLLECTIVES - DENSE_COLLECTIVES);
        recipe->in_place = false;
    }
    if (recipe->collective == NEIGHBOR_ALLTOALLW)
        recipe_shape(recipe, SHAPE_PLAIN);
}

static void draw_ends(task_t *task, uint64_t state, const bounds_t *bounds)
{
    task->message.synchronous = random_percent(&state, 30);
    for (int side = 0; side < SIDES; side++) {
        memory_t memory = draw_memory(&state, random_percent(&state, 25), true);
        task->message.memory[side] = bounds->host_only ? MEMORY_HOST : memory;
        task->message.strides[side] = random_percent(&state, 30) ? 2 : 1;
    }
}

void draw_message(task_t *task, uint64_t *state, const peers_t *members, const bounds_t *bounds)
{
    int from = random_below(state, members->count);
    int to = (from + 1 + random_below(state, members->count - 1)) % members->count;
    task->message.from = from;
    task->message.to = to;
    task->message.words = draw_count(state, 16384);
    draw_ends(task, random_fork(*state, 0), bounds);
    task->ranks = only(members->world_ranks[from]) | only(members->world_ranks[to]);
}

static void add_child(task_t *task, program_t *program, const peers_t *members,
                      team_kind_t topology)
{
    if (members->count == 0)
        return;
    for (int i = 0; i < members->count; i++)
        task->child[members->world_ranks[i]] = program->comm_count;
    program->topologies[program->comm_count] = topology;
    program->comms[program->comm_count++] = *members;
}

void draw_dup(task_t *task, uint64_t state, program_t *program)
{
    team_kind_t topology = program->topologies[task->comm];
    /* Open MPI takes a graph that is made from a grid for both. */
    if (task->form == BLOCKING && topology == TEAM_WORLD && random_percent(&state, 70))
        topology = random_percent(&state, 50) ? TEAM_GRAPH : TEAM_LINE;
    add_child(task, program, &program->comms[task->comm], topology);
}

/* Two colours, in the parent's order or its reverse. A rank may also be left out. */
void draw_split(task_t *task, uint64_t *state, program_t *program)
{
    const peers_t *parent = &program->comms[task->comm];
    peers_t parts[2] = {0};
    bool reversed = random_percent(state, 40);
    for (int i = 0; i < parent->count; i++) {
        int rank = parent->world_ranks[reversed ? parent->count - 1 - i : i];
        peers_t *part = &parts[random_percent(state, 30)];
        task->child[rank] = -1;
        if (!random_percent(state, 8))
            part->world_ranks[part->count++] = rank;
    }
    add_child(task, program, &parts[0], TEAM_WORLD);
    add_child(task, program, &parts[1], TEAM_WORLD);
}
