/* Seeded bfloat16 inputs, and their reductions in float64. It shares no code with the product. */
#ifndef TEST_TRIAL_BFLOAT16_MODEL_H
#define TEST_TRIAL_BFLOAT16_MODEL_H

#include "tests/mpi/trial/team.h"

typedef enum {
    MODEL_SUM,
    MODEL_PROD,
    MODEL_MIN,
    MODEL_MAX,
    MODEL_OPS
} model_op_t;

/* One element of every rank's input. */
typedef struct {
    uint16_t numbers[MOST_PEERS];
    bool is_exact; /* in float32 it rounds nowhere, whatever the order */
} column_t;

column_t model_draw(model_op_t op, uint64_t seed, size_t index);

/*
 * Fails unless `result` is the float64 reduction of `count` numbers from `first`, rounded once.
 * Unless the column is exact, that may first be off by what float32 loses. With --stepwise it may
 * be off by what bfloat16 loses in each step.
 */
void model_check(model_op_t op, const column_t *column, int first, int count, uint16_t result,
                 size_t index);

#endif
