#include "collectives/ordered/together.h"

#include "collectives/call/messages.h"
#include "collectives/call/settings.h"
#include "runtime/util/clock.h"

#include <stdlib.h>

static const uint64_t patience_after_failure = 10 * SECOND;

static int lowest_rank_with(const stream_comm_t *self, bool something)
{
    int lowest = something ? self->rank : self->size;
    return PMPI_Allreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, self->comm) == MPI_SUCCESS
               ? lowest
               : -1;
}

bool all_find(const stream_comm_t *self, bool holds)
{
    return lowest_rank_with(self, !holds) == self->size;
}

bool all_succeed(const stream_comm_t *self, const char *doing, const char *problem)
{
    int lowest = lowest_rank_with(self, problem != NULL);
    if (lowest == self->rank) {
        say("stream set-up", doing, self->rank, onc_hostname(), problem);
    }
    return lowest == self->size;
}

bool all_succeed_in_cuda(const stream_comm_t *self, const char *doing, CUresult result)
{
    return all_succeed(self, doing, result != CUDA_SUCCESS ? onc_cuda_failure(result) : NULL);
}

void *gather_records(const stream_comm_t *self, const void *own, size_t bytes)
{
    void *records = calloc((size_t)self->size, bytes);
    if (!all_find(self, records != NULL) ||
        PMPI_Allgather(own, (int)bytes, MPI_BYTE, records, (int)bytes, MPI_BYTE, self->comm) !=
            MPI_SUCCESS) {
        free(records);
        return NULL;
    }
    return records;
}

static bool is_overdue(const stream_comm_t *self, uint64_t waited)
{
    return (self->failed && waited > patience_after_failure) ||
           (settings.fail_after > 0 &&
            waited > patience_after_failure + settings.fail_after * SECOND);
}

bool all_arrive(stream_comm_t *self)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int done = 0;
    int error = PMPI_Ibarrier(self->comm, &request);
    for (uint64_t start = clock_now(); error == MPI_SUCCESS && done == 0;) {
        if (is_overdue(self, clock_now() - start)) {
            OBJ_RETAIN(self->comm); /* for the request, which cannot be cancelled */
            return false;
        }
        error = PMPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    return error == MPI_SUCCESS;
}
