/* Draws the arguments of single tasks. draw.c decides when they run. */
#ifndef TEST_GENERATOR_TASKS_H
#define TEST_GENERATOR_TASKS_H

#include "tests/mpi/generator/program.h"

/* Where buffers lie during a stretch of a program. */
typedef enum {
    ALL_ON_DEVICE,
    ALL_ON_HOST,
    MIXED,
    STRETCHES
} stretch_t;

ranks_t ranks_of(const peers_t *members);

void draw_collective(task_t *task, uint64_t *state, stretch_t stretch, const bounds_t *bounds);
void draw_message(task_t *task, uint64_t *state, const peers_t *members, const bounds_t *bounds);

/* May turn a drawn collective into a neighbourhood collective. */
void draw_neighborhood(task_t *task);

/* Both add the new communicators, at most two, to the program. */
void draw_dup(task_t *task, uint64_t state, program_t *program);
void draw_split(task_t *task, uint64_t *state, program_t *program);

#endif
