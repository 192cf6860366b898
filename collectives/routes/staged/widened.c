#include "collectives/routes/staged/widened.h"

#include "runtime/datatype/totals.h"

#include <stdlib.h>

/* No reduction's output is longer than its input. Pages that nobody touches cost nothing. */
widened_t *widened_new(const call_t *narrow)
{
    size_t count = narrow->send.blocks + narrow->receive.blocks > 0 ? narrow->send.count : 0;
    size_t output_start = narrow->in_place ? 0 : count + 1;
    widened_t *self = malloc(sizeof *self + (output_start + count) * sizeof *self->totals);
    if (self != NULL) {
        self->input = (char *)self->totals;
        self->output = (char *)(self->totals + output_start);
    }
    return self;
}

const call_t *widened_fill(widened_t *self, const call_t *narrow)
{
    reduction_t reduction;
    (void)call_reduction(narrow, &reduction);
    reduction_t of_totals = onc_totals_reduction(reduction);
    side_t input = call_input(narrow);
    self->op = reduction.op;
    onc_totals_widen(self->op, input.buffer, self->input, input.blocks > 0 ? input.count : 0);

    call_t *call = &self->call;
    *call = *narrow;
    call->op = (ompi_op_t *)of_totals.mpi_op;
    call->send.type = call->receive.type = (ompi_datatype_t *)of_totals.mpi_type;
    call->send.buffer = narrow->in_place ? MPI_IN_PLACE : self->input;
    call->receive.buffer = self->output;
    call->common_bytes *= totals_growth(&reduction);
    return call;
}

void widened_drain(const widened_t *self, const call_t *narrow)
{
    side_t output = call_output(narrow);
    onc_totals_narrow(self->op, self->output, (void *)output.buffer,
                      output.blocks > 0 ? output.count : 0);
}
