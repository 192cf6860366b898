#include "runtime/datatype/totals.h"

#include "ompi_config.h"

#include "ompi/op/op.h"

/* Compilers vectorise a loop of a fixed length over local arrays, even at -O2. */
enum {
    TILE = 32
};

reduction_t onc_totals_reduction(reduction_t reduction)
{
    if (reduction.element != ELEMENT_bf16) {
        return reduction;
    }
    operator_t op = reduction.op;
    return bfloat16_compares(op)
               ? (reduction_t){op, ELEMENT_i32, op == OPERATOR_min ? MPI_MIN : MPI_MAX, MPI_INT32_T}
               : (reduction_t){op, ELEMENT_f32, op == OPERATOR_sum ? MPI_SUM : MPI_PROD, MPI_FLOAT};
}

static inline void widen_tile(operator_t op, const char *from, char *to, size_t count)
{
    uint16_t numbers[TILE] = {0};
    uint32_t totals[TILE];
    memcpy(numbers, from, count * sizeof *numbers);
    if (bfloat16_compares(op)) {
        for (int i = 0; i < TILE; i++) {
            totals[i] = bfloat16_widen(op, numbers[i]);
        }
    } else {
        for (int i = 0; i < TILE; i++) {
            totals[i] = bfloat16_widen(OPERATOR_sum, numbers[i]);
        }
    }
    memcpy(to, totals, count * sizeof *totals);
}

static inline void narrow_tile(operator_t op, const char *from, char *to, size_t count)
{
    uint32_t totals[TILE] = {0};
    uint16_t numbers[TILE];
    memcpy(totals, from, count * sizeof *totals);
    if (bfloat16_compares(op)) {
        for (int i = 0; i < TILE; i++) {
            numbers[i] = bfloat16_narrow(OPERATOR_min, totals[i]);
        }
    } else {
        for (int i = 0; i < TILE; i++) {
            numbers[i] = bfloat16_narrow(OPERATOR_sum, totals[i]);
        }
    }
    memcpy(to, numbers, count * sizeof *numbers);
}

void onc_totals_widen(operator_t op, const void *numbers, void *totals, size_t count)
{
    const char *from = numbers;
    char *to = totals;
    for (; count >= TILE; count -= TILE) {
        widen_tile(op, from, to, TILE);
        from += TILE * sizeof(uint16_t);
        to += TILE * sizeof(uint32_t);
    }
    if (count > 0) {
        widen_tile(op, from, to, count);
    }
}

void onc_totals_narrow(operator_t op, const void *totals, void *numbers, size_t count)
{
    const char *from = totals;
    char *to = numbers;
    for (; count >= TILE; count -= TILE) {
        narrow_tile(op, from, to, TILE);
        from += TILE * sizeof(uint32_t);
        to += TILE * sizeof(uint16_t);
    }
    if (count > 0) {
        narrow_tile(op, from, to, count);
    }
}
