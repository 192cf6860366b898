/* The staged route: the modules below run the call, on host mirrors of any device buffers. */
#include "collectives/routes/route.h"

#include "collectives/routes/machine.h"
#include "collectives/routes/staged/rank_order.h"
#include "collectives/routes/staged/stage.h"
#include "collectives/routes/staged/widened.h"
#include "compat/request.h"
#include "runtime/transfer/claim.h"

#include <stdlib.h>
#include <sys/param.h>

typedef enum {
    STAGED_AWAIT_STREAM,
    STAGED_DOWNLOAD,
    STAGED_START_LOWER,
    STAGED_AWAIT_LOWER,
    STAGED_REDUCE_IN_ORDER,
    STAGED_AWAIT_UPLOADS
} staged_state_t;

/* While the host works on one chunk, the next comes down and the last goes up. */
enum {
    CHUNK_BYTES = 1 << 20,
    CHUNKS_IN_FLIGHT = 3
};

/* A persistent request keeps this once it has a request in the modules below. */
typedef struct {
    ompi_request_t *persistent;
    onc_gpu_t *input_gpu, *output_gpu; /* NULL for a buffer that has no mirror */
    widened_t *widened;                /* if the call widens */
    size_t count;
    stage_t stages[];
} mirrors_t;

typedef struct {
    machine_t machine;
    collective_t *coll;
    mirrors_t *mirrors;
    size_t chunk_elements, chunks, chunks_done;
    ompi_request_t *request;
    rank_order_t rank_order;
} staged_t;

DEFINE_ROUTE_STATE(staged_t)

static stage_t *stage_of(const staged_t *self, size_t chunk)
{
    return &self->mirrors->stages[chunk % self->mirrors->count];
}

static call_t chunk_of(const staged_t *self, size_t chunk)
{
    const call_t *call = &self->coll->call;
    return self->chunks > 1 ? call_part(call, chunk * self->chunk_elements, self->chunk_elements)
                            : *call;
}

/*
 * Every rank must cut a call alike, so it is cut only if all are known to have device buffers. With
 * overlapping buffers, one chunk's result could overwrite the input of another.
 */
static void divide_into_chunks(staged_t *self)
{
    const call_t *call = &self->coll->call;
    const proposal_t *all = &self->coll->start.all;
    const pattern_t *pattern = &patterns[call->kind];
    self->chunks = 1;
    if ((all->flags & (PROPOSAL_DEVICE | PROPOSAL_HOST | PROPOSAL_OVERLAP)) == PROPOSAL_DEVICE &&
        !self->coll->start.small && !self->coll->start.in_rank_order &&
        call->form == FORM_BLOCKING && pattern->reduces && !pattern->scatters_result) {
        self->chunk_elements = MAX(1, CHUNK_BYTES / call->send.type->super.size);
        self->chunks = howmany(call->send.count, self->chunk_elements);
    }
}

static status_t poll_copies(const staged_t *self, size_t chunk)
{
    return collective_check(self->coll, "Copying through the host",
                            stage_poll(stage_of(self, chunk)));
}

/*
 * A call that is staged only for its size would have launched kernels otherwise too. Beside the
 * program's own they would have to wait, which the copy engines never do.
 */
static bool may_copy_by_kernel(const collective_t *coll)
{
    onc_gpu_t *gpu = buffers_gpu(&coll->buffers);
    return coll->start.reason == REASON_SMALL && !coll->start.by_messages &&
           !collective_takes_turns(coll) && !buffers_are_managed(&coll->buffers) &&
           !onc_kernels_may_stall(gpu) && onc_transfer_load_kernels(gpu) == CUDA_SUCCESS;
}

/* The balance is known only if all ranks have listened, and never for neighbourhood calls. */
static bool may_have_room(const collective_t *coll)
{
    const pattern_t *pattern = &patterns[coll->call.kind];
    const proposal_t *all = &coll->start.all;
    /* Ranks pass on whole blocks, and one that has sent too little knows so itself. */
    if (coll->call.kind == KIND_ALLGATHER && ompi_comm_size(coll->call.comm) > 2 &&
        !OMPI_COMM_IS_INTER(coll->call.comm) && !proposal_is_all_on_device(all)) {
        return side_bytes(&coll->buffers.input.side) != coll->call.common_bytes;
    }
    return !pattern->reduces &&
           (pattern->neighbors || !proposal_is_all_on_device(all) || all->balance != 0);
}

static status_t fail_to_mirror(const staged_t *self, int error)
{
    return collective_fail(self->coll, "Making room on the host",
                           error == MPI_ERR_COUNT ? "the blocks' counts add up to over 2^31"
                                                  : "out of host memory");
}

/* Whether one blocking call of the modules below does the host's work on a chunk. */
static bool blocks_below(const staged_t *self)
{
    return self->coll->call.form == FORM_BLOCKING && !self->coll->start.in_rank_order;
}

static status_t start_download(staged_t *self, size_t chunk)
{
    stage_t *stage = stage_of(self, chunk);
    if (self->mirrors->persistent == NULL) {
        onc_gpu_t *input = self->mirrors->input_gpu;
        onc_gpu_t *output = self->mirrors->output_gpu;
        call_t part = chunk_of(self, chunk);
        stage_close(stage);
        int error = stage_open(stage, &part, part.in_place ? NULL : input,
                               part.in_place && output == NULL ? input : output);
        if (error != MPI_SUCCESS) {
            return fail_to_mirror(self, error);
        }
    }
    /* No chunk is longer than the first. */
    if (self->coll->call.widens && self->mirrors->widened == NULL) {
        self->mirrors->widened = widened_new(&stage->host_call, !blocks_below(self));
        if (self->mirrors->widened == NULL) {
            return fail_to_mirror(self, MPI_ERR_NO_MEM);
        }
    }
    stage->may_use_kernel = may_copy_by_kernel(self->coll);
    stage->may_have_room = may_have_room(self->coll);
    stage_download(stage);
    return STATUS_DONE;
}

static next_t await_stream(staged_t *self)
{
    return then(collective_await_default_stream(self->coll), STAGED_DOWNLOAD);
}

static next_t download(staged_t *self)
{
    status_t status = self->machine.entering ? start_download(self, 0) : STATUS_DONE;
    return status == STATUS_DONE ? poll_copies(self, 0) : status;
}

/* Once a stage has come down, this gives the call that the host is to run. */
static const call_t *begin_on_host(const staged_t *self, stage_t *stage)
{
    widened_t *widened = self->mirrors->widened;
    stage_spread(stage);
    return widened != NULL && !blocks_below(self) ? widened_fill(widened, &stage->host_call)
                                                  : &stage->host_call;
}

static void end_on_host(const staged_t *self, stage_t *stage)
{
    if (self->mirrors->widened != NULL && !blocks_below(self)) {
        widened_drain(self->mirrors->widened, &stage->host_call);
    }
    stage_upload(stage);
}

/* The axes of calls on host buffers stay as Open MPI has them. */
static int hand_down(const staged_t *self, const call_t *call, ompi_request_t **request)
{
    if (call->widens && blocks_below(self)) {
        return widened_run(self->mirrors->widened, call);
    }
    return self->coll->buffers.on_device && short_axes_need_mending(call)
               ? short_axes_call_lower(call, request)
               : call_lower(call, request);
}

static int start_persistent(staged_t *self, const call_t *call)
{
    ompi_request_t **persistent = &self->mirrors->persistent;
    int error = *persistent == NULL ? hand_down(self, call, persistent) : MPI_SUCCESS;
    self->coll->kept = *persistent != NULL ? self->mirrors : NULL;
    /* A request with nothing to do has no start function. */
    if (error == MPI_SUCCESS && *persistent != NULL &&
        (*persistent)->req_type != OMPI_REQUEST_NOOP) {
        self->request = *persistent;
        error = (*persistent)->req_start(1, &self->request);
    }
    return error;
}

static next_t start_lower(staged_t *self)
{
    collective_t *coll = self->coll;
    size_t next = self->chunks_done + 1;
    stage_t *stage = stage_of(self, self->chunks_done);
    status_t status = poll_copies(self, self->chunks_done);
    if (status == STATUS_DONE && next < self->chunks) {
        /* The next chunk's mirror may still be uploading an earlier chunk. */
        status = poll_copies(self, next);
        status = status == STATUS_DONE ? start_download(self, next) : status;
    }
    if (status != STATUS_DONE) {
        return status;
    }
    const call_t *call = begin_on_host(self, stage);
    /* A blocking call may come back to us; nonblocking ones are matched by the order of starts. */
    if (coll->call.form == FORM_BLOCKING) {
        collective_release_channel(coll);
    }
    coll->start.error = coll->call.form == FORM_PERSISTENT ? start_persistent(self, call)
                                                           : hand_down(self, call, &self->request);
    collective_release_channel(coll);
    return coll->start.error == MPI_SUCCESS ? STAGED_AWAIT_LOWER : STATUS_DONE;
}

static next_t await_lower(staged_t *self)
{
    start_t *start = &self->coll->start;
    if (self->request != NULL) {
        if (!compat_request_is_complete(self->request)) {
            return STATUS_AGAIN;
        }
        start->error = ompi_request_wait(&self->request, MPI_STATUS_IGNORE);
        self->request = NULL;
    }
    if (start->error != MPI_SUCCESS) {
        return STATUS_DONE;
    }
    end_on_host(self, stage_of(self, self->chunks_done++));
    return self->chunks_done < self->chunks ? STAGED_START_LOWER : STAGED_AWAIT_UPLOADS;
}

/* It keeps the channel, whose tag it uses. */
static next_t reduce_in_order(staged_t *self)
{
    stage_t *stage = stage_of(self, 0);
    if (self->machine.entering) {
        rank_order_begin(&self->rank_order, begin_on_host(self, stage), NULL,
                         self->coll->channel->agreement.exchange.tag);
    }
    status_t status = rank_order_test(&self->rank_order);
    if (status == STATUS_FAILED) {
        return collective_fail(self->coll, "Reducing on the host",
                               "out of host memory, or a message could not be delivered");
    }
    if (status == STATUS_DONE) {
        end_on_host(self, stage);
    }
    return then(status, STAGED_AWAIT_UPLOADS);
}

static next_t await_uploads(staged_t *self)
{
    status_t status = STATUS_DONE;
    for (size_t i = 0; status == STATUS_DONE && i < self->mirrors->count; i++) {
        status = poll_copies(self, i);
    }
    return status;
}

static STATE_TABLE(staged_t) states[] = {
    /* prepare */
    [STAGED_AWAIT_STREAM] = {"await stream", await_stream, TO(STAGED_DOWNLOAD)},
    [STAGED_DOWNLOAD] = {"download", download, 0},
    /* enqueue */
    [STAGED_START_LOWER] = {"start lower", start_lower, TO(STAGED_AWAIT_LOWER)},
    [STAGED_AWAIT_LOWER] = {"await lower", await_lower,
                            TO(STAGED_START_LOWER) | TO(STAGED_AWAIT_UPLOADS)},
    [STAGED_REDUCE_IN_ORDER] = {"reduce in order", reduce_in_order, TO(STAGED_AWAIT_UPLOADS)},
    [STAGED_AWAIT_UPLOADS] = {"await uploads", await_uploads, 0},
};

DEFINE_MACHINE(staged_t, states, "staged", self->coll)

static void free_mirrors(mirrors_t *mirrors)
{
    if (mirrors == NULL) {
        return;
    }
    if (mirrors->persistent != NULL) {
        ompi_request_free(&mirrors->persistent);
    }
    for (size_t i = 0; i < mirrors->count; i++) {
        stage_close(&mirrors->stages[i]);
    }
    free(mirrors->widened);
    free(mirrors);
}

static status_t prepare(collective_t *coll)
{
    staged_t *self = state_of(coll);
    self->coll = coll;
    divide_into_chunks(self);
    onc_gpu_t *input = coll->start.by_messages ? NULL : coll->buffers.input.gpu;
    onc_gpu_t *output = coll->start.by_messages ? NULL : coll->buffers.output.gpu;
    /* Between two starts, the program may have put other memory at the same addresses. */
    const mirrors_t *kept = coll->kept;
    if (kept != NULL && (kept->input_gpu != input || kept->output_gpu != output)) {
        staged_free_kept(coll);
    }
    self->mirrors = coll->kept;
    if (self->mirrors == NULL) {
        size_t count = self->chunks > 1 ? CHUNKS_IN_FLIGHT : 1;
        self->mirrors = calloc(1, sizeof(mirrors_t) + count * sizeof(stage_t));
        if (self->mirrors == NULL) {
            return fail_to_mirror(self, MPI_ERR_NO_MEM);
        }
        *self->mirrors = (mirrors_t){.input_gpu = input, .output_gpu = output, .count = count};
    }
    return machine_run(machine_enter(self, STAGED_AWAIT_STREAM));
}

/* The work is the host's, and its copies have streams of their own. */
static status_t enqueue(collective_t *coll, onc_stream_t stream)
{
    (void)stream;
    return machine_run(machine_enter(
        state_of(coll), coll->start.in_rank_order ? STAGED_REDUCE_IN_ORDER : STAGED_START_LOWER));
}

static status_t progress(collective_t *coll)
{
    return machine_run(state_of(coll));
}

static void release(collective_t *coll)
{
    if (state_of(coll)->mirrors != coll->kept) {
        free_mirrors(state_of(coll)->mirrors);
    }
}

void staged_free_kept(collective_t *coll)
{
    free_mirrors(coll->kept);
    coll->kept = NULL;
}

const route_ops_t staged_route = {.id = ROUTE_STAGED,
                                  .state_bytes = sizeof(staged_t),
                                  .prepare = prepare,
                                  .enqueue = enqueue,
                                  .progress = progress,
                                  .release = release};
