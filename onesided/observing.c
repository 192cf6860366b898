/* Counters, reports, traces and strict mode for one-sided calls that touch device memory. */
#include "onesided/access.h"

#include "runtime/observe/observer.h"
#include "runtime/util/help.h"

#include "ompi/win/win.h"

/* In the order of rma_kind_t: without a request, and with one. */
static char call_names[2 * KIND_COUNT][ONC_NAME_SIZE] = {"MPI_Put",
                                                         "MPI_Rput",
                                                         "MPI_Get",
                                                         "MPI_Rget",
                                                         "MPI_Accumulate",
                                                         "MPI_Raccumulate",
                                                         "MPI_Get_accumulate",
                                                         "MPI_Rget_accumulate",
                                                         "MPI_Fetch_and_op",
                                                         "MPI_Fetch_and_op",
                                                         "MPI_Compare_and_swap",
                                                         "MPI_Compare_and_swap"};
static const char *const form_names[] = {"plain", "request"};

static const onc_reason_t reasons[REASON_COUNT] = {
    [REASON_NONE] = {ONC_ALLOWED, "no reason", "Nothing needs to change."},
    [REASON_SMALL] = {ONC_ALLOWED, "small atomic operation", "This is the faster way for it."},
    [REASON_HOST_SIDE] = {ONC_ALLOWED, "window or origin in host memory",
                          "Keep both in device memory."},
    [REASON_GPU_BUSY] = {ONC_ALLOWED, "GPU busy while kernels or mappings had to change",
                         "Let a window's first access find the GPU idle."},
    [REASON_NO_KERNEL] = {ONC_REFUSED, "no kernel for this datatype or memory",
                          "Accumulate contiguous, aligned numbers of at most 64 bits. Give one "
                          "side of a Put or Get a contiguous, vector or subarray type. Keep each "
                          "buffer in one allocation that is not managed."},
    [REASON_OTHER_NODE] = {ONC_REFUSED, "target on another node",
                           "Use messages, or osc/ucx with CUDA."},
    [REASON_UNMAPPED] =
        {ONC_REFUSED, "window that cannot be mapped",
         "Make the window of one cudaMalloc allocation, and run the ranks of a node "
         "as one user in one container."},
};

static const onc_vocabulary_t vocabulary = {"operation",     KIND_COUNT,           2,
                                            ONC_COPY_ROUTES, REASON_COUNT,         call_names,
                                            form_names,      onc_copy_route_names, reasons};
static onc_observer_t observer = {.vocabulary = &vocabulary};

void observe_register(const void *component)
{
    onc_observer_register(&observer, component);
}

void observe_stop(void)
{
    onc_observer_stop(&observer);
}

/* It starts with the first access, so that a program without any gets no files for them. */
void observe_begin(access_t *access, const struct ompi_win_t *win)
{
    onc_observer_start(&observer);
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
                     access->reason == REASON_NONE ? ONC_ROUTE_DIRECT : ONC_ROUTE_STAGED,
                     access->reason, error);
}

bool observe_staging(access_t *access, rma_reason_t reason)
{
    static atomic_bool told[REASON_COUNT];
    bool refused = onc_observing.strict && reasons[reason].severity == ONC_REFUSED;
    access->reason = reason;
    if (refused && !atomic_exchange(&told[reason], true)) {
        onc_help(onc_runtime_topics(), "strict access",
                 call_names[2 * access->call.kind + (access->request != NULL)], onc_hostname(),
                 reasons[reason].text, reasons[reason].remedy);
    }
    return !refused;
}
