#include "onesided/observing.h"

#include "runtime/observe/observer.h"
#include "runtime/util/help.h"

#include "ompi/win/win.h"

enum {
    ROUTE_DIRECT,
    ROUTE_STAGED,
    ROUTE_COUNT
};

static const char *const calls[KIND_COUNT][2] = {
    [KIND_PUT] = {"MPI_Put", "MPI_Rput"},
    [KIND_GET] = {"MPI_Get", "MPI_Rget"},
    [KIND_ACCUMULATE] = {"MPI_Accumulate", "MPI_Raccumulate"},
    [KIND_GET_ACCUMULATE] = {"MPI_Get_accumulate", "MPI_Rget_accumulate"},
    [KIND_FETCH_AND_OP] = {"MPI_Fetch_and_op", "MPI_Fetch_and_op"},
    [KIND_COMPARE_AND_SWAP] = {"MPI_Compare_and_swap", "MPI_Compare_and_swap"}};

static const struct {
    const char *text, *remedy;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = {"no reason", "Nothing needs to change."},
    [REASON_SMALL] = {"small atomic operation", "This is the faster way for it."},
    [REASON_HOST_SIDE] = {"window or origin in host memory", "Keep both in device memory."},
    [REASON_GPU_BUSY] = {"GPU busy while kernels or mappings had to change",
                         "Let a window's first access find the GPU idle."},
    [REASON_NO_KERNEL] = {"no kernel for this datatype or memory",
                          "Accumulate contiguous, aligned numbers of at most 64 bits. Give one "
                          "side of a Put or Get a contiguous, vector or subarray type. Keep each "
                          "buffer in one allocation that is not managed."},
    [REASON_OTHER_NODE] = {"target on another node", "Use messages, or osc/ucx with CUDA."},
    [REASON_UNMAPPED] =
        {"window that cannot be mapped",
         "Make the window of one cudaMalloc allocation, and run the ranks of a node "
         "as one user in one container."},
};

static atomic_flag starting;
static atomic_bool started;

static const char *kind_name(unsigned kind)
{
    return calls[kind][0] + strlen("MPI_");
}

static const char *form_name(unsigned with_request)
{
    return with_request != 0 ? "request" : "plain";
}

static const char *call_name(unsigned kind, unsigned with_request)
{
    return calls[kind][with_request];
}

static const char *route_name(unsigned route)
{
    return route == ROUTE_DIRECT ? "direct" : "staged";
}

static const char *reason_text(unsigned reason)
{
    return reasons[reason].text;
}

static const char *reason_remedy(unsigned reason)
{
    return reasons[reason].remedy;
}

static onc_observer_t observer = {
    .vocabulary = &(const onc_vocabulary_t){"coll_nccl", "operation", KIND_COUNT, 2, ROUTE_COUNT,
                                            REASON_COUNT, kind_name, form_name, call_name,
                                            route_name, reason_text, reason_remedy}};

void observe_register(const void *component)
{
    onc_observer_register(&observer, component);
}

void observe_stop(void)
{
    if (atomic_exchange(&started, false)) {
        onc_observer_stop(&observer);
    }
}

/* It starts with the first access, so that a program without any gets no files for them. */
void observe_begin(access_t *access, const struct ompi_win_t *win)
{
    if (!started) {
        regions_lock(&starting);
        if (!started) {
            onc_observer_start(&observer, (int)OMPI_PROC_MY_NAME->vpid, &onc_observing.options);
            started = true;
        }
        regions_unlock(&starting);
    }
    if (onc_observer_active(&observer)) {
        access->observation = (observation_t){.kind = access->call.kind,
                                              .form = access->request != NULL,
                                              .bytes = access->bytes,
                                              .communicator = win->w_name};
        onc_observer_begin(&observer, &access->observation);
    }
}

void observe_end(const access_t *access, int error)
{
    onc_observer_end(&observer, &access->observation,
                     access->reason == REASON_NONE ? ROUTE_DIRECT : ROUTE_STAGED, access->reason,
                     error);
}

bool observe_staging(access_t *access, rma_reason_t reason)
{
    static atomic_bool told[REASON_COUNT];
    bool refused = onc_observing.strict && reason >= REASON_NO_KERNEL;
    access->reason = reason;
    if (refused && !atomic_exchange(&told[reason], true)) {
        onc_help(onc_runtime_topics(), "strict access",
                 call_name(access->call.kind, access->request != NULL), onc_hostname(),
                 reasons[reason].text, reasons[reason].remedy);
    }
    return !refused;
}
