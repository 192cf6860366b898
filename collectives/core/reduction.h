/* From MPI's ops and types to kernels. */
#ifndef ONC_CORE_REDUCTION_H
#define ONC_CORE_REDUCTION_H

#include "collectives/core/call.h"
#include "collectives/kernels/reductions.h"

/* REASON_NONE if the GPU can do it. */
reason_t reduction_find(const ompi_op_t *op, const ompi_datatype_t *type, reduction_t *reduction);

#endif
