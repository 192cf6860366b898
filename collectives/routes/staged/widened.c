#include "collectives/routes/staged/widened.h"

#include "runtime/datatype/totals.h"

#include <stdlib.h>
#include <sys/param.h>

/* A blocking call goes in pieces, whose totals stay in the cache and need no fresh pages. */
enum {
    PIECE = 1 << 18
};

/* All ranks find the same, whatever memory they have. */
static bool has_pieces(const call_t *call)
{
    return !patterns[call->kind].scatters_result && !OMPI_COMM_IS_INTER(call->comm);
}

/* Then one piece's result could overwrite the input of another. */
static bool buffers_overlap(const call_t *call)
{
    uintptr_t send = (uintptr_t)call->send.buffer;
    uintptr_t receive = (uintptr_t)call->receive.buffer;
    return MAX(send, receive) - MIN(send, receive) < call->common_bytes;
}

/* No reduction's output is longer than its input. Pages that nobody touches cost nothing. */
widened_t *widened_new(const call_t *narrow, bool whole)
{
    size_t room = narrow->send.blocks + narrow->receive.blocks > 0 ? narrow->send.count : 0;
    if (!whole && has_pieces(narrow) && !buffers_overlap(narrow)) {
        room = MIN(room, PIECE);
    }
    size_t buffers = narrow->in_place ? 1 : 2;
    widened_t *self = malloc(sizeof *self + buffers * room * sizeof *self->totals);
    if (self != NULL) {
        self->room = room;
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
    onc_totals_widen(self->op, input.buffer, self->totals, input.blocks > 0 ? input.count : 0);

    call_t *call = &self->call;
    *call = *narrow;
    call->op = (ompi_op_t *)of_totals.mpi_op;
    call->send.type = call->receive.type = (ompi_datatype_t *)of_totals.mpi_type;
    call->send.buffer = narrow->in_place ? MPI_IN_PLACE : self->totals;
    call->receive.buffer = self->totals + (narrow->in_place ? 0 : self->room);
    call->common_bytes *= totals_growth(&reduction);
    return call;
}

void widened_drain(const widened_t *self, const call_t *narrow)
{
    side_t output = call_output(narrow);
    onc_totals_narrow(self->op, self->call.receive.buffer, (void *)output.buffer,
                      output.blocks > 0 ? output.count : 0);
}

static int lower_in_pieces(const call_t *call)
{
    if (!has_pieces(call)) {
        return call_lower(call, NULL);
    }
    int error = MPI_SUCCESS;
    for (size_t first = 0; error == MPI_SUCCESS && first < call->send.count; first += PIECE) {
        call_t piece = call_part(call, first, PIECE);
        error = call_lower(&piece, NULL);
    }
    return error;
}

int widened_run(widened_t *self, const call_t *narrow)
{
    size_t first = 0;
    do {
        call_t part = has_pieces(narrow) ? call_part(narrow, first, self->room) : *narrow;
        int error = lower_in_pieces(widened_fill(self, &part));
        if (error != MPI_SUCCESS) {
            return error;
        }
        widened_drain(self, &part);
        first += part.send.count;
    } while (first < narrow->send.count);
    return MPI_SUCCESS;
}
