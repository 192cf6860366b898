/* MPI requests for our nonblocking and persistent collectives. */
#include "collectives/mca/module.h"

#include "collectives/engine/progress.h"
#include "collectives/engine/selection.h"
#include "compat/coll.h"
#include "runtime/util/lock.h"

#include "ompi/mca/coll/base/coll_base_util.h"

/* The bindings take every collective request for this base class, and write to its fields. */
typedef struct {
    ompi_coll_base_nbc_request_t super;
    void *arrays;
    operation_t op;
    channel_t channel; /* of a persistent request; the others use their communicator's */
} coll_request_t;

static OBJ_CLASS_INSTANCE(coll_request_t, ompi_coll_base_nbc_request_t, NULL, NULL);

/* The bindings also read those fields after req_free, so requests are recycled, not freed. */
static opal_free_list_t spare;
/*
 * For that list, whose lock-free calls would need compiler options, and to hand a request from the
 * thread that completes it to the one that reuses it. Completion may call back to free it.
 */
static onc_mutex_t lock = ONC_RECURSIVE_MUTEX(ONC_LOCK_COMPLETION);

static coll_request_t *take_spare(void)
{
    ONC_LOCKED(&lock);
    opal_free_list_item_t *item = opal_free_list_get_st(&spare);
    return (coll_request_t *)item;
}

static void keep_spare(coll_request_t *request)
{
    ONC_LOCKED(&lock);
    opal_free_list_return_st(&spare, &request->super.super.super);
}

static void complete(operation_t *op)
{
    coll_request_t *request = WORK_OF(op, coll_request_t, op);
    request->super.super.req_status.MPI_ERROR = op->coll.start.error;
    ONC_LOCKED(&lock);
    ompi_request_complete(&request->super.super, true);
}

static bool is_complete(const ompi_request_t *request)
{
    ONC_LOCKED(&lock);
    return REQUEST_COMPLETE(request);
}

static void activate(coll_request_t *request)
{
    ompi_request_t *base = &request->super.super;
    base->req_status = ompi_status_empty;
    base->req_complete = REQUEST_PENDING;
    base->req_state = OMPI_REQUEST_ACTIVE;
    engine_start(&request->op);
}

static int start_persistent(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_complete(requests[i])) {
            return MPI_ERR_REQUEST;
        }
        /* The program may have freed its buffers and allocated others at the same addresses. */
        coll_request_t *request = (coll_request_t *)requests[i];
        buffers_locate(&request->op.coll.buffers, &request->op.coll.call);
        activate(request);
    }
    return MPI_SUCCESS;
}

static int free_request(ompi_request_t **handle)
{
    coll_request_t *request = (coll_request_t *)*handle;
    if (!is_complete(*handle)) {
        return MPI_ERR_REQUEST;
    }
    routes_free_kept(&request->op.coll);
    if ((*handle)->req_persistent) {
        channel_close(&request->channel);
    }
    compat_keep_communicator_of_failed(*handle);
    call_release(&request->op.coll.call, request->arrays);
    OMPI_REQUEST_FINI(*handle);
    keep_spare(request);
    *handle = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

static int refuse_to_cancel(ompi_request_t *request, int complete)
{
    (void)request, (void)complete;
    return MPI_ERR_REQUEST;
}

int request_make(coll_module_t *module, const call_t *call, const buffers_t *buffers,
                 ompi_request_t **handle)
{
    bool persistent = call->form == FORM_PERSISTENT;
    /* Taken before anything can fail, so that all ranks count their channels alike. */
    int tag = persistent ? lower_channel_tag(&module->lower) : 0;
    coll_request_t *request = take_spare();
    if (request == NULL) {
        return MPI_ERR_NO_MEM;
    }
    ompi_request_t *base = &request->super.super;
    operation_t *op = &request->op;
    operation_open(op, call, buffers, persistent ? &request->channel : &module->channel);
    if (!call_retain(&op->coll.call, &request->arrays)) {
        keep_spare(request);
        return MPI_ERR_NO_MEM;
    }
    /* These point to the arrays, which have moved. */
    op->coll.buffers.input.side = call_input(&op->coll.call);
    op->coll.buffers.output.side = call_output(&op->coll.call);
    op->complete = complete;

    memset(base + 1, 0, sizeof request->super - sizeof *base);
    OMPI_REQUEST_INIT(base, persistent);
    base->req_type = OMPI_REQUEST_COLL;
    base->req_status = ompi_status_empty;
    base->req_start = start_persistent;
    base->req_free = free_request;
    base->req_cancel = refuse_to_cancel;
    base->req_mpi_object.comm = call->comm;
    *handle = base;
    if (persistent) {
        channel_open(&request->channel, call->comm, tag);
    } else {
        activate(request);
    }
    return MPI_SUCCESS;
}

void requests_start(void)
{
    OBJ_CONSTRUCT(&spare, opal_free_list_t);
    opal_free_list_init(&spare, sizeof(coll_request_t), opal_cache_line_size,
                        OBJ_CLASS(coll_request_t), 0, 0, 0, -1, 8, NULL, 0, NULL, NULL, NULL);
}

void requests_stop(void)
{
    OBJ_DESTRUCT(&spare);
}
