#include "collectives/plan/channel.h"

#include "collectives/core/choice.h"

#include "ompi/mca/pml/pml.h"

#include <sys/param.h>

/* Host calls in a row that end agreement; a program that then returns to the GPU gets more. */
enum {
    LEAST_PATIENCE = 64,
    MOST_PATIENCE = 1 << 16
};

void channel_open(channel_t *channel, ompi_communicator_t *comm, int tag)
{
    *channel = (channel_t){.exchange = {.comm = comm, .tag = tag}, .notice_tag = tag - 1};
}

void channel_close(channel_t *channel)
{
    exchange_close(&channel->exchange);
    board_leave(&channel->board);
    booth_leave(&channel->booth);
    team_free(&channel->team);
}

/* Open MPI makes these from its progress engine for MPI_Comm_idup, amid the user's own calls. */
static bool may_be_open_mpis_own(const call_t *call)
{
    if (call->form != FORM_NONBLOCKING || call->common_bytes != sizeof(int)) {
        return false;
    }
    bool reduces = call->kind == KIND_ALLREDUCE || call->kind == KIND_REDUCE;
    return call->kind == KIND_BCAST ||
           (reduces && reduces_as_open_mpi_does(call->send.type, call->op));
}

bool channel_never_agrees(const call_t *call, reason_t *why)
{
    const pattern_t *pattern = &patterns[call->kind];
    if (pattern->neighbors || OMPI_COMM_IS_INTER(call->comm)) {
        *why = REASON_COMMUNICATOR;
        return true;
    }
    *why = REASON_SINGLE_INT;
    /* The bindings drop an empty call on some ranks only, if others give an empty type. */
    return may_be_open_mpis_own(call) || (call->common_bytes == 0 && !pattern->uneven);
}

bool channel_admit_alone(channel_t *channel, const call_t *call, bool host_memory, reason_t *why)
{
    if (channel_never_agrees(call, why)) {
        return true;
    }
    uint64_t number = channel->calls + 1;
    if (channel->last_call != 0 && number > channel->last_call) {
        *why = channel->retirement;
    } else if (channel->on_one_gpu && host_memory && !settings.strict) {
        *why = REASON_HOST_MEMORY;
        board_skip(&channel->board);
    } else if (channel->active || call->form == FORM_PERSISTENT ||
               ompi_comm_size(call->comm) == 1 || is_probe(number, call->common_bytes, &settings)) {
        return false;
    } else {
        *why = REASON_NOT_AGREED;
    }
    channel->calls = number;
    return true;
}

void channel_note_agreement(channel_t *channel, bool saw_device_memory)
{
    if (saw_device_memory && !channel->active) {
        channel->patience = MIN(MAX(LEAST_PATIENCE, 4 * channel->patience), MOST_PATIENCE);
        channel->active = true;
    }
    channel->host_streak = saw_device_memory ? 0 : channel->host_streak + 1;
    if (channel->host_streak >= channel->patience && !channel->on_one_gpu) {
        channel->active = false;
    }
}

void channel_retire(channel_t *channel, uint64_t last_call, reason_t reason)
{
    if (channel->last_call == 0 || last_call < channel->last_call) {
        channel->last_call = last_call;
        channel->retirement = reason;
    }
}

static void take_notice(channel_t *channel, uint64_t notice)
{
    channel->gpu_lost |= notice % 2 != 0;
    channel_retire(channel, notice / 2, REASON_BROKEN);
}

void channel_announce_failure(channel_t *channel, uint64_t call, bool gpu_lost)
{
    /* Messages may leave long after the channel is gone, so they are sent from here. */
    static uint64_t notices[256];
    static atomic_uint used;
    uint64_t *notice = &notices[used++ % (sizeof notices / sizeof *notices)];
    *notice = 2 * call + gpu_lost;
    ompi_communicator_t *comm = channel->exchange.comm;
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        ompi_request_t *request = NULL;
        if (rank != ompi_comm_rank(comm) &&
            MCA_PML_CALL(isend(notice, 1, MPI_UINT64_T, rank, channel->notice_tag,
                               MCA_PML_BASE_SEND_STANDARD, comm, &request)) == OMPI_SUCCESS) {
            ompi_request_free(&request);
        }
    }
    take_notice(channel, *notice);
}

void channel_hear_failures(channel_t *channel)
{
    ompi_communicator_t *comm = channel->exchange.comm;
    ompi_status_public_t status;
    int found = 0;
    uint64_t notice = 0;
    MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, channel->notice_tag, comm, &found, &status));
    if (found != 0 && MCA_PML_CALL(recv(&notice, 1, MPI_UINT64_T, status.MPI_SOURCE,
                                        channel->notice_tag, comm, &status)) == OMPI_SUCCESS) {
        take_notice(channel, notice);
    }
}
