/* Runs this rank's steps of a program. All answers are worked out before the first step, so that
 * checking adds no communication to the program. */
#include "tests/mpi/generator/program.h"
#include "tests/mpi/generator/references.h"
#include "tests/mpi/support/own_nccl.h"
#include "tests/mpi/trial/prepared.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A task, as one rank holds it. */
typedef struct {
    const task_t *task;
    int index, completed_runs;
    MPI_Request request;
    prepared_t *collective;
    buffer_t message;
    MPI_Datatype type;
    int stride;
} live_t;

typedef struct {
    const program_t *program;
    totals_t *totals;
    MPI_Comm comms[MOST_COMMS];
    live_t tasks[MOST_TASKS];
} run_t;

static int rank_in(const peers_t *members)
{
    int rank = 0;
    while (members->world_ranks[rank] != world_rank)
        rank++;
    return rank;
}

static bool sends(const run_t *run, const task_t *task)
{
    return rank_in(&run->program->comms[task->comm]) == task->message.from;
}

static void prepare_message(live_t *live, int side)
{
    int words = live->task->message.words;
    live->stride = live->task->message.strides[side];
    live->message = buffer_new(live->task->message.memory[side],
                               (size_t)(words * live->stride) * sizeof(uint32_t));
    MPI_Type_vector(words, 1, live->stride, MPI_UINT32_T, &live->type);
    MPI_Type_commit(&live->type);
}

static void prepare(run_t *run, int index)
{
    const task_t *task = &run->program->tasks[index];
    live_t *live = &run->tasks[index];
    *live = (live_t){.task = task, .index = index, .request = MPI_REQUEST_NULL};
    if (task->kind == TASK_MESSAGE)
        prepare_message(live, sends(run, task) ? SEND : RECEIVE);
    if (task->kind != TASK_COLLECTIVE)
        return;
    recipe_t recipe = task->collective.recipe;
    for (int side = 0; side < SIDES; side++)
        recipe.placements[side].memory = task->collective.memory[world_rank][side];
    test_note("working out the answers of task %d", index);
    live->collective = prepared_new(
        reference_for(&run->program->comms[task->comm], run->program->topologies[task->comm]),
        &recipe, task->runs);
    if (run->program->allocates_first)
        prepared_allocate(live->collective);
}

static uint32_t first_word(const live_t *live)
{
    return (uint32_t)(1 + live->index + MOST_TASKS * live->completed_runs);
}

/* Each task has a tag of its own, so receives may be posted in any order. */
static void call_message(const run_t *run, live_t *live, MPI_Comm comm)
{
    const task_t *task = live->task;
    void *data = live->message.data;
    int from = task->message.from, to = task->message.to;
    static __typeof__(MPI_Isend) *const starts[][2] = {{MPI_Isend, MPI_Issend},
                                                       {MPI_Send_init, MPI_Ssend_init}};
    if (task->form == BLOCKING && sends(run, task))
        MPI_Ssend(data, 1, live->type, to, live->index, comm);
    else if (task->form == BLOCKING)
        MPI_Recv(data, 1, live->type, from, live->index, comm, MPI_STATUS_IGNORE);
    else if (sends(run, task))
        starts[task->form == PERSISTENT][task->message.synchronous](
            data, 1, live->type, to, live->index, comm, &live->request);
    else
        (task->form == PERSISTENT ? MPI_Recv_init : MPI_Irecv)(data, 1, live->type, from,
                                                               live->index, comm, &live->request);
}

/* The message's buffer, with its words or without. Gaps hold 0. */
static uint32_t *message_image(const live_t *live, bool filled)
{
    uint32_t *image = test_allocate(live->message.bytes, 1);
    for (size_t i = 0; filled && i < (size_t)live->task->message.words; i++)
        image[i * (size_t)live->stride] = first_word(live) + (uint32_t)i;
    return image;
}

static void load_message(const live_t *live, bool filled)
{
    uint32_t *image = message_image(live, filled);
    buffer_write(&live->message, 0, image, live->message.bytes);
    free(image);
}

static void check_message(const live_t *live)
{
    uint32_t *expected = message_image(live, true), *found = message_image(live, false);
    buffer_read(&live->message, 0, found, live->message.bytes);
    CHECK(memcmp(found, expected, live->message.bytes) == 0, "the message's buffer is wrong");
    free(found);
    free(expected);
}

static void call_barrier(live_t *live, MPI_Comm comm)
{
    if (live->task->form == BLOCKING)
        MPI_Barrier(comm);
    else if (live->task->form == NONBLOCKING)
        MPI_Ibarrier(comm, &live->request);
    else
        PERSISTENT(Barrier)(comm, MPI_INFO_NULL, &live->request);
}

static void call_constructor(run_t *run, live_t *live, MPI_Comm comm)
{
    int child = live->task->child[world_rank];
    MPI_Comm none;
    if (child < 0)
        MPI_Comm_split(comm, MPI_UNDEFINED, 0, &none);
    else if (live->task->kind == TASK_SPLIT)
        MPI_Comm_split(comm, child, rank_in(&run->program->comms[child]), &run->comms[child]);
    else if (run->program->topologies[child] != run->program->topologies[live->task->comm])
        run->comms[child] = with_topology(comm, run->program->topologies[child]);
    else if (live->task->form == BLOCKING)
        MPI_Comm_dup(comm, &run->comms[child]);
    else
        MPI_Comm_idup(comm, &run->comms[child], &live->request);
}

/* Makes the call; a persistent request is created, not started. */
static void call(run_t *run, live_t *live)
{
    MPI_Comm comm = run->comms[live->task->comm];
    if (live->task->kind == TASK_COLLECTIVE)
        prepared_call(live->collective, comm, &live->request);
    else if (live->task->kind == TASK_BARRIER)
        call_barrier(live, comm);
    else if (live->task->kind == TASK_MESSAGE)
        call_message(run, live, comm);
    else
        call_constructor(run, live, comm);
}

static void check(run_t *run, live_t *live)
{
    if (live->collective) {
        prepared_check(live->collective, live->completed_runs);
        run->totals->collectives++;
    }
    if (live->message.data)
        check_message(live);
    live->completed_runs++;
}

static void start(run_t *run, live_t *live)
{
    if (live->collective)
        prepared_load(live->collective, live->completed_runs);
    if (live->message.data)
        load_message(live, sends(run, live->task));
    if (live->task->form == PERSISTENT)
        MPI_Start(&live->request);
    else
        call(run, live);
    if (live->task->form == BLOCKING)
        check(run, live);
}

static void complete(run_t *run, live_t *live, bool polling)
{
    if (!polling)
        MPI_Wait(&live->request, MPI_STATUS_IGNORE);
    for (int done = !polling; !done;)
        MPI_Test(&live->request, &done, MPI_STATUS_IGNORE);
    check(run, live);
}

static void complete_any(run_t *run, live_t *one, live_t *other)
{
    live_t *tasks[] = {one, other};
    MPI_Request requests[] = {one->request, other->request};
    for (int left = LENGTH(tasks), index; left > 0; left--) {
        MPI_Waitany(LENGTH(tasks), requests, &index, MPI_STATUS_IGNORE);
        CHECK(index != MPI_UNDEFINED, "MPI_Waitany finds no active request");
        tasks[index]->request = requests[index];
        check(run, tasks[index]);
    }
}

/* A piece never gets its address back, so under a persistent request it stays. */
static void reallocate(run_t *run, live_t *live, const step_t *step)
{
    bool persistent = live->task->form == PERSISTENT;
    int moved = false;
    for (int side = 0; side < SIDES; side++)
        if ((step->owners[side] & only(world_rank)) &&
            !(persistent && live->collective->buffers[side].kind == MEMORY_PIECE))
            moved |= !prepared_reallocate(live->collective, side);
    if (!persistent)
        return;
    MPI_Allreduce(MPI_IN_PLACE, &moved, 1, MPI_INT, MPI_LOR,
                  live->collective->trial.team->reference);
    run->totals->same_address += !moved;
    if (moved) {
        MPI_Request_free(&live->request);
        call(run, live);
    }
}

static void release(live_t *live)
{
    if (live->request != MPI_REQUEST_NULL)
        MPI_Request_free(&live->request);
    if (live->collective)
        prepared_free(live->collective);
    if (live->message.data)
        MPI_Type_free(&live->type);
    buffer_free(&live->message);
}

static live_t *live_of(run_t *run, int task)
{
    CHECK(run->tasks[task].task, "the program gives this rank a step of another's task");
    return &run->tasks[task];
}

static void take_step(run_t *run, const step_t *step)
{
    switch (step->kind) {
    case STEP_INIT:
        call(run, live_of(run, step->task));
        break;
    case STEP_START:
        start(run, live_of(run, step->task));
        break;
    case STEP_WAIT:
    case STEP_POLL:
        complete(run, live_of(run, step->task), step->kind == STEP_POLL);
        break;
    case STEP_WAIT_ANY:
        complete_any(run, live_of(run, step->task), live_of(run, step->other_task));
        break;
    case STEP_REALLOCATE:
        reallocate(run, live_of(run, step->task), step);
        break;
    case STEP_RELEASE:
        release(live_of(run, step->task));
        break;
    case STEP_FREE:
        MPI_Comm_free(&run->comms[step->comm]);
        break;
    case STEP_MEET:
        MPI_Barrier(reference_for(&run->program->comms[0], TEAM_WORLD)->reference);
        break;
    case STEP_SURROUND:
        surroundings_change(step->surrounding);
        break;
    case STEP_OWN_NCCL:
        own_nccl_sum();
        break;
    case STEP_PAUSE:
        usleep((useconds_t)step->microseconds);
        break;
    }
}

void program_run(const program_t *program, totals_t *totals)
{
    run_t run = {.program = program, .totals = totals};
    for (int task = 0; task < program->task_count; task++)
        if (program->tasks[task].ranks & only(world_rank))
            prepare(&run, task);
    run.comms[0] = world_copy();
    reference_for(&program->comms[0], TEAM_WORLD);
    for (int step = 0; step < program->step_count; step++) {
        if (!(program->steps[step].ranks & only(world_rank)))
            continue;
        test_note("step %d, %s", step, step_describe(program, step));
        take_step(&run, &program->steps[step]);
        totals->steps++;
    }
    /* Otherwise a rank that is through would name the next seed when this one hangs. */
    test_note("after the last step");
    MPI_Barrier(reference_for(&program->comms[0], TEAM_WORLD)->reference);
}
