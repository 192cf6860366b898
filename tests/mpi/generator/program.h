/* A whole MPI program, as data that is the same on every rank.
 *
 * The steps of all ranks form one list, of which each rank takes those that name it. No step waits
 * for a later one, even if every collective synchronises, so the program cannot deadlock. */
#ifndef TEST_GENERATOR_PROGRAM_H
#define TEST_GENERATOR_PROGRAM_H

#include "tests/mpi/generator/surroundings.h"
#include "tests/mpi/trial/trial.h"

enum {
    MOST_COMMS = 24,
    MOST_TASKS = 96,
    MOST_STEPS = 8192
};

/* A set of ranks in the world, one bit each. */
typedef uint32_t ranks_t;

static inline ranks_t only(int rank)
{
    return (ranks_t)1 << rank;
}

typedef enum {
    TASK_COLLECTIVE,
    TASK_BARRIER,
    TASK_MESSAGE,
    TASK_DUP, /* or a constructor of a topology, if the child's differs from the parent's */
    TASK_SPLIT
} task_kind_t;

/* Something that ranks do together on one communicator, once or several times. */
typedef struct {
    task_kind_t kind;
    form_t form;
    int comm, runs;
    ranks_t ranks;
    union {
        struct {
            recipe_t recipe;
            memory_t memory[MOST_PEERS][SIDES]; /* by rank in the world */
        } collective;
        struct {
            int from, to; /* ranks in the communicator */
            int words;
            bool synchronous; /* a blocking send always is */
            memory_t memory[SIDES];
            int strides[SIDES]; /* in words */
        } message;
        int child[MOST_PEERS]; /* of a dup or split: each world rank's new communicator, or -1 */
    };
} task_t;

typedef enum {
    STEP_INIT,       /* create a persistent request */
    STEP_START,      /* write inputs, then call or start; a blocking call is checked at once */
    STEP_WAIT,       /* complete a task, and check it */
    STEP_POLL,       /* the same, by MPI_Test */
    STEP_WAIT_ANY,   /* complete two tasks, whichever ends first */
    STEP_REALLOCATE, /* free buffers, and try to get their addresses again */
    STEP_RELEASE,    /* free a task's request and buffers */
    STEP_FREE,       /* free a communicator */
    STEP_PAUSE,      /* stay out of MPI for a moment */
    STEP_MEET,       /* a barrier of all ranks, on a communicator of its own */
    STEP_SURROUND,
    STEP_OWN_NCCL
} step_kind_t;

typedef struct {
    step_kind_t kind;
    ranks_t ranks;
    union {
        int task, comm, microseconds;
        surrounding_t surrounding;
    };
    int other_task;        /* of STEP_WAIT_ANY */
    ranks_t owners[SIDES]; /* of STEP_REALLOCATE: the ranks that reallocate each buffer */
} step_t;

/* Communicator 0 is a new duplicate of the world. */
typedef struct {
    long seed;
    int comm_count, task_count, step_count;
    bool allocates_first; /* all buffers, since the card may be full later */
    peers_t comms[MOST_COMMS];
    team_kind_t topologies[MOST_COMMS]; /* TEAM_GRAPH, TEAM_LINE, or TEAM_WORLD for none */
    task_t tasks[MOST_TASKS];
    step_t steps[MOST_STEPS];
} program_t;

typedef struct {
    int ranks;
    int most_bytes;        /* in a block */
    bool host_only;        /* the same program, with all its buffers from malloc */
    unsigned surroundings; /* a bit for each that may be drawn */
    bool own_nccl, spans_gpus;
} bounds_t;

/* Makes no call that communicates. */
void program_draw(program_t *program, long seed, const bounds_t *bounds);

void program_print(const program_t *program);

/* The text lasts until the next call. */
const char *step_describe(const program_t *program, int index);

typedef struct {
    long steps, collectives;
    long same_address; /* times that a persistent request outlived its buffers */
} totals_t;

/* Collective over the world. Adds what this rank did to the totals. */
void program_run(const program_t *program, totals_t *totals);

#endif
