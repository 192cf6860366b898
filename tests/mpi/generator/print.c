/* A program as text. */
#include "tests/mpi/generator/program.h"

#include <stdio.h>

static const char *task_name(const task_t *task)
{
    static const char *const names[] = {[TASK_BARRIER] = "Barrier",
                                        [TASK_MESSAGE] = "message",
                                        [TASK_DUP] = "Comm_dup",
                                        [TASK_SPLIT] = "Comm_split"};
    return task->kind == TASK_COLLECTIVE ? collective_name(task->collective.recipe.collective)
                                         : names[task->kind];
}

const char *step_describe(const program_t *program, int index)
{
    static const char *const verbs[] = {"init",     "start",      "wait for", "poll",
                                        "wait for", "reallocate", "release"};
    static char text[128];
    const step_t *step = &program->steps[index];
    if (step->kind == STEP_FREE) {
        snprintf(text, sizeof text, "free comm %d", step->comm);
    } else if (step->kind == STEP_PAUSE) {
        snprintf(text, sizeof text, "pause for %d us", step->microseconds);
    } else if (step->kind == STEP_SURROUND) {
        snprintf(text, sizeof text, "go on beside %s", surrounding_name(step->surrounding));
    } else if (step->kind == STEP_MEET || step->kind == STEP_OWN_NCCL) {
        snprintf(text, sizeof text, step->kind == STEP_MEET ? "meet" : "call NCCL");
    } else if (step->kind == STEP_WAIT_ANY) {
        snprintf(text, sizeof text, "wait for tasks %d and %d", step->task, step->other_task);
    } else {
        const task_t *task = &program->tasks[step->task];
        snprintf(text, sizeof text, "%s task %d, %s %s on comm %d", verbs[step->kind], step->task,
                 form_name(task->form), task_name(task), task->comm);
    }
    return text;
}

static void print_ranks(const char *label, ranks_t ranks)
{
    printf("%s", ranks ? label : "");
    for (int rank = 0; rank < MOST_PEERS; rank++)
        if (ranks & only(rank))
            printf(" %d", rank);
}

static void print_collective(const task_t *task)
{
    const recipe_t *recipe = &task->collective.recipe;
    printf("%s, %d x %d %s, %s, %s, root %d; memory", recipe->in_place ? " in place" : "",
           recipe->count, recipe->group, recipe->element->name,
           shape_name(recipe->placements[SEND].shape),
           recipe->collective < REDUCTIONS ? recipe->operation->name : "no op", recipe->root);
    for (int rank = 0; rank < MOST_PEERS; rank++)
        if (task->ranks & only(rank))
            printf(" %d:%s>%s", rank, memory_name(task->collective.memory[rank][SEND]),
                   memory_name(task->collective.memory[rank][RECEIVE]));
}

static void print_task(const task_t *task, int index)
{
    printf("task %d: on comm %d, %s %s", index, task->comm, form_name(task->form), task_name(task));
    if (task->kind == TASK_COLLECTIVE)
        print_collective(task);
    if (task->kind == TASK_MESSAGE)
        printf(" of %d words from its rank %d to %d; memory %s>%s, strides %d>%d",
               task->message.words, task->message.from, task->message.to,
               memory_name(task->message.memory[SEND]), memory_name(task->message.memory[RECEIVE]),
               task->message.strides[SEND], task->message.strides[RECEIVE]);
    for (int rank = 0; rank < MOST_PEERS; rank++)
        if ((task->kind == TASK_DUP || task->kind == TASK_SPLIT) && (task->ranks & only(rank)))
            printf(", rank %d gets comm %d", rank, task->child[rank]);
    printf("\n");
}

void program_print(const program_t *program)
{
    printf("seed %ld\n", program->seed);
    for (int comm = 0; comm < program->comm_count; comm++) {
        team_kind_t topology = program->topologies[comm];
        printf("comm %d: %sranks", comm,
               topology == TEAM_WORLD  ? ""
               : topology == TEAM_LINE ? "a line of "
                                       : "a graph of ");
        for (int i = 0; i < program->comms[comm].count; i++)
            printf(" %d", program->comms[comm].world_ranks[i]);
        printf("\n");
    }
    for (int task = 0; task < program->task_count; task++)
        print_task(&program->tasks[task], task);
    for (int index = 0; index < program->step_count; index++) {
        const step_t *step = &program->steps[index];
        printf("step %d:", index);
        print_ranks(" ranks", step->ranks);
        printf(" %s", step_describe(program, index));
        print_ranks("; the send buffer of", step->owners[SEND]);
        print_ranks("; the receive buffer of", step->owners[RECEIVE]);
        printf("\n");
    }
}
