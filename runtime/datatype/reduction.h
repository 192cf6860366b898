/* From MPI's ops and types to kernels. */
#ifndef ONC_RUNTIME_DATATYPE_REDUCTION_H
#define ONC_RUNTIME_DATATYPE_REDUCTION_H

#include "runtime/datatype/block.h"
#include "runtime/kernels/reductions.h"

#include "ompi/op/op.h"

/*
 * False if no kernel does that, as for every user-defined op but those of bfloat16. If only the
 * type is at fault, the operator is set all the same.
 */
ONC_EXPORT bool onc_reduction_find(const ompi_op_t *op, const ompi_datatype_t *type,
                                   reduction_t *reduction);

/*
 * Any op on the host, with the results that our kernels give. Those of op/avx differ: its 8-bit and
 * 16-bit sums saturate, and its minima and maxima keep the other operand beside a NaN.
 */
ONC_EXPORT void onc_reduce_on_host(const ompi_op_t *op, const void *lower, void *upper,
                                   size_t count, const ompi_datatype_t *type);

/* The kernels' operation on the host. `upper` gets the result. Any thread may call this. */
void reduction_apply(reduction_t reduction, const void *lower, void *upper, size_t bytes);

#endif
