#include "collectives/routes/staged/rank_order.h"

#include "compat/request.h"
#include "runtime/datatype/reduction.h"

#include "ompi/mca/pml/pml.h"

#include <stdlib.h>

/* In elements. */
typedef struct {
    size_t first, count;
} slice_t;

/* Where the result is scattered, a rank's slice is its own share. */
static slice_t slice_of(const rank_order_t *self, int rank)
{
    const call_t *call = self->call;
    size_t size = (size_t)self->size;
    if (call->result_counts.entries == NULL) {
        size_t first = call->send.count * (size_t)rank / size;
        return (slice_t){first, call->send.count * ((size_t)rank + 1) / size - first};
    }
    slice_t slice = {0};
    for (int i = 0; i <= rank; i++) {
        slice = (slice_t){slice.first + slice.count, (size_t)number_at(call->result_counts, i)};
    }
    return slice;
}

static char *element_at(const call_t *call, const void *buffer, size_t index)
{
    return (char *)buffer + index * (size_t)type_extent(call->send.type);
}

static int rank_in_comm(const rank_order_t *self, int rank)
{
    return self->team != NULL ? self->team->first_ranks[rank] : rank;
}

static void start_send(rank_order_t *self, const char *data, size_t count, int rank)
{
    const call_t *call = self->call;
    bool started = MCA_PML_CALL(isend(data, count, call->send.type, rank_in_comm(self, rank),
                                      self->tag, MCA_PML_BASE_SEND_STANDARD, call->comm,
                                      &self->requests[self->request_count])) == OMPI_SUCCESS;
    self->request_count += started;
    self->failed |= !started;
}

static void start_receive(rank_order_t *self, char *data, size_t count, int rank)
{
    const call_t *call = self->call;
    bool started =
        MCA_PML_CALL(irecv(data, count, call->send.type, rank_in_comm(self, rank), self->tag,
                           call->comm, &self->requests[self->request_count])) == OMPI_SUCCESS;
    self->request_count += started;
    self->failed |= !started;
}

static bool has_input(const call_t *call, int rank)
{
    return !patterns[call->kind].from_root || rank == call->root;
}

void rank_order_begin(rank_order_t *self, const call_t *call, const team_t *team, int tag)
{
    int size = team != NULL ? team->groups : ompi_comm_size(call->comm);
    int me = team != NULL ? team->group : ompi_comm_rank(call->comm);
    *self = (rank_order_t){.call = call, .team = team, .size = size, .rank = me, .tag = tag};
    size_t own = slice_of(self, me).count;
    self->parts = calloc((size_t)size * own + 1, (size_t)type_extent(call->send.type));
    self->requests = calloc(2 * (size_t)size, sizeof(ompi_request_t *));
    self->failed = self->parts == NULL || self->requests == NULL;
    for (int rank = 0; !self->failed && rank < size; rank++) {
        slice_t slice = slice_of(self, rank);
        if (has_input(call, rank)) {
            start_receive(self, element_at(call, self->parts, (size_t)rank * own), own, rank);
        }
        if (has_input(call, me)) {
            start_send(self, element_at(call, call_input(call).buffer, slice.first), slice.count,
                       rank);
        }
    }
}

/* The last rank whose data is in that rank's result of the owner's slice, or -1 if it has none. */
static int last_included(const rank_order_t *self, int owner, int rank)
{
    const call_t *call = self->call;
    const pattern_t *pattern = &patterns[call->kind];
    if (pattern->from_root) {
        return rank != call->root ? call->root : -1;
    }
    if (pattern->scans) {
        return call->kind == KIND_SCAN ? rank : rank - 1;
    }
    bool wanted = pattern->scatters_result ? rank == owner
                                           : pattern_connects(pattern, call->root, owner, rank);
    return wanted ? self->size - 1 : -1;
}

static void reduce_and_share(rank_order_t *self)
{
    const call_t *call = self->call;
    int me = self->rank;
    size_t own = slice_of(self, me).count;
    bool reduces = patterns[call->kind].reduces && own > 0;
    for (size_t rank = 1; reduces && rank < (size_t)self->size; rank++) {
        onc_reduce_on_host(call->op, element_at(call, self->parts, (rank - 1) * own),
                           element_at(call, self->parts, rank * own), own, call->send.type);
    }
    for (int rank = 0; rank < self->size; rank++) {
        slice_t slice = slice_of(self, rank);
        if (last_included(self, rank, me) >= 0) {
            size_t place = patterns[call->kind].scatters_result ? 0 : slice.first;
            start_receive(self, element_at(call, call->receive.buffer, place), slice.count, rank);
        }
        int last = last_included(self, me, rank);
        if (last >= 0) {
            start_send(self, element_at(call, self->parts, (size_t)last * own), own, rank);
        }
    }
    self->has_reduced = true;
}

static bool finish_requests(rank_order_t *self)
{
    for (; self->request_count > 0; self->request_count--) {
        ompi_request_t **request = &self->requests[self->request_count - 1];
        if (!compat_request_is_complete(*request)) {
            return false;
        }
        self->failed |= (*request)->req_status.MPI_ERROR != MPI_SUCCESS;
        ompi_request_free(request);
    }
    return true;
}

status_t rank_order_test(rank_order_t *self)
{
    while (finish_requests(self)) {
        if (self->has_reduced || self->failed) {
            free(self->parts);
            free((void *)self->requests);
            return self->failed ? STATUS_FAILED : STATUS_DONE;
        }
        reduce_and_share(self);
    }
    return STATUS_AGAIN;
}

void rank_order_abandon(rank_order_t *self)
{
    while (self->request_count > 0) {
        ompi_request_t **request = &self->requests[--self->request_count];
        ompi_request_cancel(*request);
        ompi_request_free(request);
    }
    free((void *)self->requests);
}
