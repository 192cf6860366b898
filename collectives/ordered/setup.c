/* Making and freeing a stream communicator. Both are collective, and may wait for the GPU. */
#include "collectives/ordered/parts.h"

#include "collectives/call/messages.h"
#include "collectives/engine/selection.h"
#include "collectives/ordered/ordered.h"

#include <stdlib.h>
#include <unistd.h>

_Static_assert(sizeof(status_words_t) == sizeof(exchange_status_t), "they are the same memory");

/* Open MPI uses no tag between MPI_ANY_TAG and -7, and ordinary calls have -4 and -5. */
enum {
    STREAM_CHANNEL_TAG = -2
};

atomic_bool ordered_enabled;

static CUresult find_gpu(stream_comm_t *self)
{
    CUcontext context = NULL;
    ONC_TRY(onc_driver_started() ? ONC_CUDA(cuStreamGetCtx, self->stream, &context)
                                 : CUDA_ERROR_NOT_INITIALIZED);
    ONC_TRY(ONC_CUDA(cuCtxPushCurrent, context));
    CUresult result = onc_gpu_current(&self->gpu);
    ONC_CUDA(cuCtxPopCurrent, &context);
    return result;
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* The first route, in the collectives' order, that can run calls on a stream for these ranks. */
static way_t open_route(stream_comm_t *self, bool suits_nccl)
{
    channel_t *channel = &self->channel;
    settings_t with = settings;
    with.route = with.route == FORCE_NCCL && !suits_nccl ? FORCE_NOTHING : with.route;
    channel->node.needs_nvlink &= suits_nccl;
    if (channel->node.state == NODE_UNCHECKED) {
        ONC_CUDA(cuCtxSynchronize); /* the test of peer access needs idle GPUs */
        await_step(self, routes_verify);
        self->coll.start.own = (proposal_t){.reason_rank = self->rank};
    }
    for (const route_ops_t *route = NULL; (route = select_route(channel, &with, route)) != NULL;) {
        bool across_gpus = route->id == ROUTE_PEER;
        control_t *control = across_gpus ? &channel->node.control : &channel->control;
        if (route->id == ROUTE_NCCL) {
            return suits_nccl && by_nccl_open(self) ? WAY_NCCL : WAY_NONE;
        }
        if (self->size <= EXCHANGE_RANKS && inboxes_open(self, control, across_gpus)) {
            return WAY_KERNELS;
        }
    }
    return WAY_NONE;
}

/* Sets `way`, and returns why calls outside a capture block, or NULL. */
static const char *choose_way(stream_comm_t *self)
{
    const team_t *team = &self->channel.team;
    start_t *start = &self->coll.start;
    if (settings.route == FORCE_STAGED) {
        return "coll_nccl_route is staged";
    }
    if (!await_step(self, collective_wire_up)) {
        return "the ranks could not exchange their GPUs";
    }
    wireup_attach_agreement(&self->channel, false);
    start->own.flags |= self->gpu->primary ? 0 : PROPOSAL_OWN_CONTEXT;
    start->own.flags |= team->card_users > 1 && !self->gpu->under_mps ? PROPOSAL_TIME_SLICED : 0;
    if (!await_success(self, "Pinning a status page",
                       onc_host_map(self->status, page_bytes(), &self->status_on_gpu))) {
        return "host memory could not be registered with CUDA";
    }
    uint64_t flags = start->all.flags;
    self->way = open_route(self, team->largest_group == 1 && (flags & PROPOSAL_OWN_CONTEXT) == 0);
    if (self->way == WAY_NONE) {
        return "our kernels need all ranks on one node with peer access, and NCCL needs a GPU for "
               "each, in its primary context";
    }
    bool time_sliced = self->way == WAY_KERNELS && (flags & PROPOSAL_TIME_SLICED) != 0;
    return time_sliced ? "ranks share a GPU without MPS" : NULL;
}

/* Makes this rank's part without the other ranks. Returns an MPI error code. */
static int prepare(stream_comm_t *self, MPI_Comm comm, void *cuda_stream)
{
    *self = (stream_comm_t){.coll = {.call.comm = comm, .channel = &self->channel},
                            .comm = comm,
                            .rank = ompi_comm_rank(comm),
                            .size = ompi_comm_size(comm),
                            .stream = cuda_stream,
                            .status = aligned_alloc(page_bytes(), page_bytes()),
                            .nccl_lock = ONC_MUTEX(ONC_LOCK_STREAM_NCCL)};
    channel_open(&self->channel, comm, STREAM_CHANNEL_TAG);
    (void)snprintf(self->watchdog.name, sizeof self->watchdog.name,
                   "a stream communicator of %d ranks", self->size);
    CUresult result = find_gpu(self);
    if (result != CUDA_SUCCESS) {
        say("stream set-up", "Finding the stream's context", self->rank, onc_hostname(),
            onc_cuda_failure(result));
        return MPI_ERR_ARG;
    }
    self->coll.start =
        (start_t){.has_ticket = true, .gpu = self->gpu, .own.reason_rank = self->rank};
    if (self->status == NULL || !watchdog_start()) {
        return MPI_ERR_NO_MEM;
    }
    memset(self->status, 0, page_bytes());
    return MPI_SUCCESS;
}

static void free_state(stream_comm_t *self, bool all_have_ended)
{
    if (self->way == WAY_KERNELS) {
        inboxes_close(self, all_have_ended);
    }
    by_nccl_close(self);
    channel_close(&self->channel);
    if (self->status_on_gpu != 0 && onc_gpu_alive(self->gpu)) {
        ONC_CUDA(cuMemHostUnregister, self->status);
    }
    free(self->status);
    free(self);
}

/* A rank whose plug-in is off or differs cannot use a channel, so a host collective comes first. */
int stream_comm_open(MPI_Comm comm, void *cuda_stream, stream_comm_t **opened)
{
    stream_comm_t *self = ordered_enabled ? malloc(sizeof *self) : NULL;
    struct {
        int error, mismatch;
    } worst = {ordered_enabled ? MPI_ERR_NO_MEM : MPI_ERR_UNSUPPORTED_OPERATION, REASON_NONE};
    if (self != NULL) {
        worst.error = prepare(self, comm, cuda_stream);
        worst.mismatch = exchange_mismatch(&self->channel.agreement.exchange);
    }
    int error = PMPI_Allreduce(MPI_IN_PLACE, &worst, 2, MPI_INT, MPI_MAX, comm);
    error = error != MPI_SUCCESS ? error : worst.error;
    if (self == NULL) {
        return error;
    }
    if (error != MPI_SUCCESS) {
        free_state(self, true);
        return error;
    }
    ONC_IN_CONTEXT(self->gpu);
    static const char *const ways[] = {"no way", "our kernels", "NCCL"};
    self->why_blocking = worst.mismatch != REASON_NONE
                             ? "ranks differ in release or in coll_nccl_* parameters"
                             : choose_way(self);
    log_detail("stream order by %s; calls outside a capture %s%s", ways[self->way],
               self->why_blocking != NULL ? "block: " : "return at once",
               self->why_blocking != NULL ? self->why_blocking : "");
    if (self->channel.failed) {
        free_state(self, true);
        return MPI_ERR_OTHER;
    }
    watchdog_add(self);
    *opened = self;
    return MPI_SUCCESS;
}

/*
 * Waiting for the GPU stops MPI's progress, so it begins only when every rank has queued all its
 * calls. Graphs may have been launched on any stream.
 */
void stream_comm_close(stream_comm_t *self)
{
    self->closing = true;
    bool together = self->way == WAY_NONE || await_step(self, collective_agree_to_continue);
    if (!together) {
        watchdog_fail(self, "some rank has not freed the communicator");
    }
    bool switched = onc_gpu_alive(self->gpu) && onc_gpu_enter(self->gpu);
    if (self->way != WAY_NONE && onc_gpu_alive(self->gpu)) {
        ONC_CUDA(cuCtxSynchronize);
    }
    together = self->way == WAY_NONE || await_step(self, collective_agree_to_continue);
    watchdog_remove(self);
    free_state(self, together);
    onc_gpu_leave(switched);
}
