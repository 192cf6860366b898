/* Draws a program as a series of random moves. Each move first adds the steps that make it legal.
 *
 * A rank may start a nonblocking or persistent task long after the others, and complete it at any
 * time after all have started it. That is how the ranks' orders come to differ. */
#include "tests/mpi/generator/tasks.h"

enum {
    MOST_MOVES = 80,
    LONGEST_LOOP = 150
};

typedef struct {
    ranks_t unstarted, incomplete; /* in the latest run */
    bool released;
} progress_t;

typedef struct {
    program_t *program;
    const bounds_t *bounds;
    uint64_t state;
    stretch_t stretch;
    int last_comm;
    bool may_hold_gpu;
    ranks_t surrounded; /* by something other than nothing */
    bool is_shared;     /* that affects the whole card */
    bool freed[MOST_COMMS];
    progress_t progress[MOST_TASKS];
} drawing_t;

static int below(drawing_t *drawing, int limit)
{
    return random_below(&drawing->state, limit);
}

static bool chance(drawing_t *drawing, int percent)
{
    return random_percent(&drawing->state, percent);
}

static ranks_t some_of(drawing_t *drawing, ranks_t ranks)
{
    return ranks & (ranks_t)random_next(&drawing->state);
}

static void end_surroundings(drawing_t *drawing, ranks_t ranks);

static void add_step(drawing_t *drawing, step_t step)
{
    program_t *program = drawing->program;
    if (step.kind == STEP_REALLOCATE || step.kind == STEP_RELEASE)
        end_surroundings(drawing, step.ranks);
    CHECK(program->step_count < MOST_STEPS, "seed %ld draws too many steps", program->seed);
    if (step.ranks)
        program->steps[program->step_count++] = step;
}

static ranks_t everyone(const drawing_t *drawing)
{
    return only(drawing->bounds->ranks) - 1;
}

static void meet(drawing_t *drawing)
{
    add_step(drawing, (step_t){.kind = STEP_MEET, .ranks = everyone(drawing)});
}

static void end_surroundings(drawing_t *drawing, ranks_t ranks)
{
    ranks = drawing->is_shared ? drawing->surrounded : ranks & drawing->surrounded;
    add_step(drawing,
             (step_t){.kind = STEP_SURROUND, .ranks = ranks, .surrounding = BESIDE_NOTHING});
    drawing->surrounded &= ~ranks;
    if (drawing->is_shared)
        meet(drawing);
    drawing->is_shared = false;
}

/* Lets those of the ranks that are late start the task. */
static void catch_up(drawing_t *drawing, int task, ranks_t ranks)
{
    progress_t *progress = &drawing->progress[task];
    add_step(drawing,
             (step_t){.kind = STEP_START, .ranks = progress->unstarted & ranks, .task = task});
    progress->unstarted &= ~ranks;
}

static void complete(drawing_t *drawing, int task, ranks_t ranks)
{
    progress_t *progress = &drawing->progress[task];
    ranks &= progress->incomplete;
    if (!ranks)
        return;
    catch_up(drawing, task, progress->unstarted);
    step_kind_t kind = chance(drawing, 25) ? STEP_POLL : STEP_WAIT;
    add_step(drawing, (step_t){.kind = kind, .ranks = ranks, .task = task});
    progress->incomplete &= ~ranks;
}

static bool is_ordered(const task_t *task)
{
    return task->kind != TASK_MESSAGE && task->form != PERSISTENT;
}

/* All ranks must make a communicator's collective calls in one order. */
static void keep_order(drawing_t *drawing, int comm)
{
    for (int i = 0; i < drawing->program->task_count; i++) {
        const task_t *task = &drawing->program->tasks[i];
        if (task->comm == comm && is_ordered(task))
            catch_up(drawing, i, task->ranks);
    }
}

/* A communicator exists once its MPI_Comm_idup is complete. Open MPI also needs that before the
 * parent's next nonblocking collective, and before any other communicator is made. */
static void complete_idups(drawing_t *drawing, int comm, bool as_parent, bool all)
{
    for (int i = 0; i < drawing->program->task_count; i++) {
        const task_t *task = &drawing->program->tasks[i];
        if (task->kind == TASK_DUP && (all || (as_parent && task->comm == comm) ||
                                       task->child[__builtin_ctz(task->ranks)] == comm))
            complete(drawing, i, task->ranks);
    }
}

static void before_call(drawing_t *drawing, const task_t *task)
{
    bool is_message = task->kind == TASK_MESSAGE;
    complete_idups(drawing, task->comm, !is_message && task->form != BLOCKING,
                   task->kind == TASK_DUP || task->kind == TASK_SPLIT);
    if (!is_message)
        keep_order(drawing, task->comm);
}

static void run_task(drawing_t *drawing, int index)
{
    task_t *task = &drawing->program->tasks[index];
    progress_t *progress = &drawing->progress[index];
    complete(drawing, index, task->ranks);
    if (task->form != PERSISTENT)
        before_call(drawing, task);
    task->runs++;
    progress->unstarted = task->ranks;
    progress->incomplete = task->form == BLOCKING ? 0 : task->ranks;
    bool some_are_late = task->form != BLOCKING && chance(drawing, 40);
    catch_up(drawing, index, some_are_late ? some_of(drawing, task->ranks) : task->ranks);
}

/* CUDA itself copies it by a kernel, which needs a multiprocessor, and room for the pages. */
static void avoid_managed_memory(task_t *task)
{
    memory_t *kinds =
        task->kind == TASK_COLLECTIVE ? (memory_t *)task->collective.memory : task->message.memory;
    int count = task->kind == TASK_COLLECTIVE ? MOST_PEERS * SIDES
                : task->kind == TASK_MESSAGE  ? SIDES
                                              : 0;
    for (int i = 0; i < count; i++)
        kinds[i] = kinds[i] == MEMORY_MANAGED ? MEMORY_POOL : kinds[i];
}

static int add_task(drawing_t *drawing, const task_t *task)
{
    int index = drawing->program->task_count++;
    drawing->program->tasks[index] = *task;
    if (drawing->may_hold_gpu || drawing->bounds->surroundings >> BESIDE_FULL_CARD & 1)
        avoid_managed_memory(&drawing->program->tasks[index]);
    if (task->form == PERSISTENT) {
        before_call(drawing, task);
        add_step(drawing, (step_t){.kind = STEP_INIT, .ranks = task->ranks, .task = index});
    }
    return index;
}

static void release(drawing_t *drawing, int task)
{
    ranks_t ranks = drawing->program->tasks[task].ranks;
    if (drawing->progress[task].released)
        return;
    complete(drawing, task, ranks);
    add_step(drawing, (step_t){.kind = STEP_RELEASE, .ranks = ranks, .task = task});
    drawing->progress[task].released = true;
}

/* MPI lets requests outlive their communicator, but libnbc crashes. */
static void free_comm(drawing_t *drawing, int comm)
{
    const program_t *program = drawing->program;
    complete_idups(drawing, comm, true, false);
    for (int task = 0; task < program->task_count; task++)
        if (program->tasks[task].comm == comm)
            release(drawing, task);
    add_step(drawing,
             (step_t){.kind = STEP_FREE, .ranks = ranks_of(&program->comms[comm]), .comm = comm});
    drawing->freed[comm] = true;
}

/* Mostly the one used last, since what the plug-in does depends on a communicator's past. */
static int pick_comm(drawing_t *drawing)
{
    if (chance(drawing, 35))
        drawing->last_comm = below(drawing, drawing->program->comm_count);
    if (drawing->freed[drawing->last_comm])
        drawing->last_comm = 0;
    return drawing->last_comm;
}

static task_t new_task(drawing_t *drawing, task_kind_t kind, form_t last_form)
{
    task_t task = {.kind = kind, .comm = pick_comm(drawing)};
    task.form = below(drawing, (int)last_form + 1);
    task.ranks = ranks_of(&drawing->program->comms[task.comm]);
    return task;
}

/* The first task from a random place on that suits, or -1. */
static int pick_task(drawing_t *drawing, bool (*suits)(const task_t *, const progress_t *))
{
    int count = drawing->program->task_count, first = below(drawing, count + 1);
    for (int i = 0; i < count; i++) {
        int task = (first + i) % count;
        const progress_t *progress = &drawing->progress[task];
        if (!progress->released && suits(&drawing->program->tasks[task], progress))
            return task;
    }
    return -1;
}

static bool is_under_way(const task_t *task, const progress_t *progress)
{
    return (task->ranks & progress->incomplete) != 0;
}

static bool can_repeat(const task_t *task, const progress_t *progress)
{
    (void)progress;
    return task->kind == TASK_COLLECTIVE || task->form == PERSISTENT;
}

static bool is_persistent_collective(const task_t *task, const progress_t *progress)
{
    (void)progress;
    return task->kind == TASK_COLLECTIVE && task->form == PERSISTENT;
}

static void move_collective(drawing_t *drawing)
{
    task_t task = new_task(drawing, TASK_COLLECTIVE, PERSISTENT);
    draw_collective(&task, &drawing->state, drawing->stretch, drawing->bounds);
    if (drawing->program->topologies[task.comm] != TEAM_WORLD)
        draw_neighborhood(&task);
    int index = add_task(drawing, &task);
    if (task.form != PERSISTENT || chance(drawing, 80))
        run_task(drawing, index);
}

/* Enough small calls on host buffers for the plug-in to stop expecting device buffers. */
static void move_host_loop(drawing_t *drawing)
{
    bounds_t small = {.ranks = drawing->bounds->ranks, .most_bytes = 16, .host_only = true};
    task_t task = new_task(drawing, TASK_COLLECTIVE, BLOCKING);
    draw_collective(&task, &drawing->state, ALL_ON_HOST, &small);
    int index = add_task(drawing, &task);
    for (int left = below(drawing, LONGEST_LOOP); left >= 0; left--)
        run_task(drawing, index);
}

static void move_barrier(drawing_t *drawing)
{
    task_t task = new_task(drawing, TASK_BARRIER, PERSISTENT);
    run_task(drawing, add_task(drawing, &task));
}

static void move_message(drawing_t *drawing)
{
    task_t task = new_task(drawing, TASK_MESSAGE, PERSISTENT);
    const peers_t *members = &drawing->program->comms[task.comm];
    if (members->count < 2)
        return;
    draw_message(&task, &drawing->state, members, drawing->bounds);
    run_task(drawing, add_task(drawing, &task));
}

static void move_new_comm(drawing_t *drawing)
{
    if (drawing->program->comm_count + 2 > MOST_COMMS)
        return;
    bool splits = chance(drawing, 40);
    task_t task =
        splits ? new_task(drawing, TASK_SPLIT, BLOCKING) : new_task(drawing, TASK_DUP, NONBLOCKING);
    if (splits)
        draw_split(&task, &drawing->state, drawing->program);
    else
        draw_dup(&task, random_fork(drawing->state, 0), drawing->program);
    run_task(drawing, add_task(drawing, &task));
}

static void move_free_comm(drawing_t *drawing)
{
    int comm = pick_comm(drawing);
    if (comm != 0)
        free_comm(drawing, comm);
}

static void move_repeat(drawing_t *drawing)
{
    int task = pick_task(drawing, can_repeat);
    for (int left = chance(drawing, 10) ? 6 : 1; task >= 0 && left > 0; left--)
        run_task(drawing, task);
}

static void move_reallocate(drawing_t *drawing)
{
    int index = pick_task(drawing, chance(drawing, 70) ? is_persistent_collective : can_repeat);
    if (index < 0 || drawing->program->tasks[index].kind != TASK_COLLECTIVE)
        return;
    const task_t *task = &drawing->program->tasks[index];
    step_t step = {.kind = STEP_REALLOCATE, .ranks = task->ranks, .task = index};
    for (int side = 0; side < SIDES; side++)
        step.owners[side] = some_of(drawing, task->ranks);
    complete(drawing, index, task->ranks);
    /* If an address does not come back, the ranks must create the request again. */
    if (task->form == PERSISTENT)
        before_call(drawing, task);
    add_step(drawing, step);
    run_task(drawing, index);
}

static void move_release(drawing_t *drawing)
{
    int task = pick_task(drawing, can_repeat);
    if (task >= 0)
        release(drawing, task);
}

static void move_catch_up(drawing_t *drawing)
{
    int task = pick_task(drawing, is_under_way);
    if (task >= 0)
        catch_up(drawing, task, some_of(drawing, drawing->progress[task].unstarted));
}

static void move_complete(drawing_t *drawing)
{
    int task = pick_task(drawing, is_under_way);
    if (task >= 0)
        complete(drawing, task, some_of(drawing, drawing->progress[task].incomplete));
}

static void move_complete_any(drawing_t *drawing)
{
    int one = pick_task(drawing, is_under_way), other = pick_task(drawing, is_under_way);
    if (one == other)
        return;
    progress_t *progress = drawing->progress;
    ranks_t ranks = some_of(drawing, progress[one].incomplete & progress[other].incomplete);
    catch_up(drawing, one, progress[one].unstarted);
    catch_up(drawing, other, progress[other].unstarted);
    add_step(drawing,
             (step_t){.kind = STEP_WAIT_ANY, .ranks = ranks, .task = one, .other_task = other});
    progress[one].incomplete &= ~ranks;
    progress[other].incomplete &= ~ranks;
}

static void move_pause(drawing_t *drawing)
{
    step_t step = {.kind = STEP_PAUSE, .ranks = only(below(drawing, drawing->bounds->ranks))};
    step.microseconds = below(drawing, 500);
    add_step(drawing, step);
}

static void move_new_stretch(drawing_t *drawing)
{
    drawing->stretch = chance(drawing, 35) ? ALL_ON_DEVICE : below(drawing, STRETCHES);
}

/* A rank that lags could still be freeing memory, or have NCCL's kernel yet to launch. */
static void move_surround(drawing_t *drawing)
{
    surrounding_t surrounding = below(drawing, SURROUNDINGS);
    bool is_shared = surrounding >= BESIDE_WHOLE_GPU;
    ranks_t ranks =
        some_of(drawing, everyone(drawing)) | only(below(drawing, drawing->bounds->ranks));
    if (!(drawing->bounds->surroundings >> surrounding & 1) ||
        (surrounding == BESIDE_WHOLE_GPU && !drawing->may_hold_gpu))
        return;
    end_surroundings(drawing, is_shared ? everyone(drawing) : ranks);
    while (surrounding == BESIDE_WHOLE_GPU && drawing->bounds->spans_gpus &&
           pick_task(drawing, is_under_way) >= 0)
        move_complete(drawing);
    if (is_shared)
        meet(drawing);
    add_step(drawing, (step_t){.kind = STEP_SURROUND, .ranks = ranks, .surrounding = surrounding});
    if (is_shared)
        meet(drawing);
    drawing->surrounded |= ranks;
    drawing->is_shared = is_shared;
}

/* Ranks are outside MPI in this step, so none may still need another's progress to get there. */
static void move_own_nccl(drawing_t *drawing)
{
    end_surroundings(drawing, everyone(drawing));
    meet(drawing);
    add_step(drawing, (step_t){.kind = STEP_OWN_NCCL, .ranks = everyone(drawing)});
}

static void make_move(drawing_t *drawing)
{
    static const struct {
        int per_mille;
        void (*make)(drawing_t *);
    } moves[] = {{270, move_collective}, {5, move_host_loop},   {45, move_barrier},
                 {60, move_message},     {65, move_new_comm},   {25, move_free_comm},
                 {90, move_repeat},      {50, move_reallocate}, {40, move_release},
                 {40, move_catch_up},    {190, move_complete},  {40, move_complete_any},
                 {20, move_pause},       {60, move_new_stretch}};
    if (drawing->bounds->surroundings != 0 && chance(drawing, 20))
        move_surround(drawing);
    if (drawing->bounds->own_nccl && chance(drawing, 3))
        move_own_nccl(drawing);
    int roll = below(drawing, 1000), move = 0;
    while ((roll -= moves[move].per_mille) >= 0)
        move++;
    moves[move].make(drawing);
}

void program_draw(program_t *program, long seed, const bounds_t *bounds)
{
    CHECK(bounds->ranks <= MOST_PEERS, "programs have at most %d ranks", MOST_PEERS);
    drawing_t drawing = {.program = program, .bounds = bounds, .state = random_fork(seed, 0)};
    program->seed = seed;
    program->allocates_first = bounds->surroundings >> BESIDE_FULL_CARD & 1;
    program->task_count = program->step_count = 0;
    program->comm_count = 1;
    program->topologies[0] = TEAM_WORLD;
    program->comms[0].count = bounds->ranks;
    for (int rank = 0; rank < bounds->ranks; rank++)
        program->comms[0].world_ranks[rank] = rank;

    drawing.may_hold_gpu = (bounds->surroundings >> BESIDE_WHOLE_GPU & 1) && chance(&drawing, 50);
    move_new_stretch(&drawing);
    for (int left = 8 + below(&drawing, MOST_MOVES - 8); left > 0; left--)
        make_move(&drawing);
    while (pick_task(&drawing, is_under_way) >= 0)
        move_complete(&drawing);
    for (int comm = program->comm_count - 1; comm >= 0; comm--)
        if (!drawing.freed[comm])
            free_comm(&drawing, comm);
    end_surroundings(&drawing, everyone(&drawing));
}
