#include "runtime/observe/sends.h"

#include "runtime/observe/observer.h"
#include "runtime/util/help.h"
#include "runtime/util/lock.h"

#include "ompi/communicator/communicator.h"

enum {
    ROUTE_DIRECT,
    ROUTE_STAGED,
    ROUTE_COUNT
};

static const struct {
    const char *text, *remedy;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = {"no reason", "Nothing needs to change."},
    [REASON_SMALL] = {"small message", "This is the faster way for it."},
    [REASON_LATE_RECEIVER] = {"small message that was not received in time",
                              "Post receives before their messages are sent."},
    [REASON_HOST_RECEIVER] = {"received into host memory", "Receive into device memory."},
    [REASON_NO_PLUGIN] = {"receiver without device messages",
                          "Give all ranks the same ompi-nccl and the same accelerator_cuda_* "
                          "parameters."},
    [REASON_SCATTERED] = {"data in several allocations",
                          "Keep each message's buffer within one allocation."},
    [REASON_NO_SHARED_MEMORY] = {"no shared memory between ranks",
                                 "Check that /dev/shm has room and is common to the ranks of a "
                                 "node."},
    [REASON_NO_SCRATCH] = {"no device memory for scratch",
                           "Raise coll_nccl_scratch_size, or send contiguous data from "
                           "cudaMalloc memory."},
    [REASON_NO_IPC] = {"CUDA IPC refused",
                       "Run the ranks of a node as one user in one container, on GPUs that can "
                       "reach each other."},
    [REASON_GPU_BUSY] = {"GPU busy while kernels or mappings had to change",
                         "Let the first messages, and the first after a buffer is freed, find the "
                         "GPU idle."},
    [REASON_CUDA_FAILED] = {"a CUDA call failed",
                            "Free some device memory, or build with --with-cuda-arch set to this "
                            "GPU's architecture."},
    [REASON_PML] = {"the PML cannot take this device buffer",
                    "Use pml/ob1 with Open MPI 5, or send contiguous data through a UCX that was "
                    "built with CUDA."},
};

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_MESSAGE_OBSERVER);
static atomic_bool started;

static const char *kind_name(unsigned kind)
{
    (void)kind;
    return "Send";
}

static const char *form_name(unsigned persistent)
{
    return persistent != 0 ? "persistent" : "single";
}

static const char *call_name(unsigned kind, unsigned persistent)
{
    (void)kind;
    return persistent != 0 ? "MPI_Send_init" : "MPI_Send";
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

static const onc_vocabulary_t vocabulary = {
    .component = "coll_nccl",
    .noun = "message",
    .kinds = 1,
    .forms = 2,
    .routes = ROUTE_COUNT,
    .reasons = REASON_COUNT,
    .kind_name = kind_name,
    .form_name = form_name,
    .call_name = call_name,
    .route_name = route_name,
    .reason_text = reason_text,
    .reason_remedy = reason_remedy,
};

static onc_observer_t observer = {.vocabulary = &vocabulary};

void onc_sends_register(const void *component)
{
    onc_observer_register(&observer, component);
}

/* Not before the first message, so that a program without any gets no files for them. */
static void start_once(void)
{
    if (!started) {
        onc_lock(&lock);
        if (!started) {
            onc_observer_start(&observer, (int)OMPI_PROC_MY_NAME->vpid, &onc_observing.options);
            started = true;
        }
        onc_unlock(&lock);
    }
}

void onc_sends_stop(void)
{
    if (atomic_exchange(&started, false)) {
        onc_observer_stop(&observer);
    }
}

/* Collectives use negative tags, and report their calls themselves. */
static bool is_applications(const mca_pml_base_request_t *request)
{
    return request->req_tag >= 0;
}

void onc_send_begin(observation_t *observation, const mca_pml_base_request_t *request, size_t bytes)
{
    if (!is_applications(request)) {
        return;
    }
    start_once();
    if (onc_observer_active(&observer)) {
        observation->form = request->req_ompi.req_persistent;
        observation->bytes = bytes;
        observation->communicator = request->req_comm->c_name;
        onc_observer_begin(&observer, observation);
    }
}

void onc_send_end(const observation_t *observation, mca_pml_base_request_t *request, bool small,
                  send_reason_t reason)
{
    static atomic_bool told[REASON_COUNT];
    bool refused =
        onc_observing.strict && reason >= REASON_NO_PLUGIN && !small && is_applications(request);
    if (refused) {
        request->req_ompi.req_status.MPI_ERROR = MPI_ERR_UNSUPPORTED_OPERATION;
        if (!atomic_exchange(&told[reason], true)) {
            onc_help(onc_runtime_topics(), "strict send", onc_hostname(), reasons[reason].text,
                     reasons[reason].remedy);
        }
    }
    onc_observer_end(&observer, observation, reason == REASON_NONE ? ROUTE_DIRECT : ROUTE_STAGED,
                     reason, refused ? MPI_ERR_UNSUPPORTED_OPERATION : MPI_SUCCESS);
}
