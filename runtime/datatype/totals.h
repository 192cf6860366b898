/*
 * Partial results on their way between GPUs or ranks. Those of bfloat16 are twice as wide as its
 * numbers (kernels/bfloat16.h), and those of any other element are that element.
 */
#ifndef ONC_RUNTIME_DATATYPE_TOTALS_H
#define ONC_RUNTIME_DATATYPE_TOTALS_H

#include "runtime/kernels/bfloat16.h"
#include "runtime/util/export.h"

#include <stddef.h>

/* How many bytes of totals stand for one byte of input. `reduction` may be NULL, for a copy. */
static inline uint64_t totals_growth(const reduction_t *reduction)
{
    return reduction != NULL && reduction->element == ELEMENT_bf16 ? 2 : 1;
}

/* What a task of that reduction is given for a buffer of totals. */
static inline uint64_t totals_for_task(const reduction_t *reduction, uint64_t address)
{
    return totals_growth(reduction) > 1 ? mark_as_totals(address) : address;
}

/* The reduction that combines the totals of the given one. */
ONC_EXPORT reduction_t onc_totals_reduction(reduction_t reduction);

/* Between bfloat16 and its totals, in host memory of any alignment. */
ONC_EXPORT void onc_totals_widen(operator_t op, const void *numbers, void *totals, size_t count);
ONC_EXPORT void onc_totals_narrow(operator_t op, const void *totals, void *numbers, size_t count);

#endif
