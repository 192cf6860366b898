#include "runtime/observe/sends.h"

#include "compat/version.h"
#include "runtime/observe/observer.h"
#include "runtime/util/help.h"

static const onc_reason_t reasons[REASON_COUNT] = {
    [REASON_NONE] = {ONC_ALLOWED, "no reason", "Nothing needs to change."},
    [REASON_SMALL] = {ONC_ALLOWED, "small message", "This is the faster way for it."},
    [REASON_LATE_RECEIVER] = {ONC_ALLOWED, "small message that was not received in time",
                              "Post receives before their messages are sent."},
    [REASON_HOST_RECEIVER] = {ONC_ALLOWED, "received into host memory",
                              "Receive into device memory."},
    [REASON_TRANSPORT] =
        {ONC_ALLOWED, "the transport takes only host memory",
         "Between nodes, use an RDMA network, and pml/ucx or libfabric with CUDA."},
    [REASON_BACKLOG] = {ONC_ALLOWED, "too many earlier messages not yet received",
                        "Keep fewer than 4,096 device messages to a rank under way, and receive "
                        "empty ones promptly."},
    [REASON_TURNS] = {ONC_ALLOWED, "GPU shared without MPS",
                      "This is the faster way without MPS. With MPS, it stays on the GPU."},
    [REASON_NO_PLUGIN] = {ONC_REFUSED, "receiver without device messages",
                          "Give all ranks the same ompi-nccl and the same accelerator_cuda_* "
                          "parameters."},
    [REASON_SCATTERED] = {ONC_REFUSED, "data in several allocations",
                          "Keep each message's buffer within one allocation."},
    [REASON_NO_SHARED_MEMORY] = {ONC_REFUSED, "no shared memory between ranks",
                                 "Check that /dev/shm has room and is common to the ranks of a "
                                 "node."},
    [REASON_NO_SCRATCH] = {ONC_REFUSED, "no device memory for scratch",
                           "Raise coll_nccl_scratch_size, or send contiguous data from "
                           "cudaMalloc memory."},
    [REASON_NO_IPC] = {ONC_REFUSED, "CUDA IPC refused",
                       "Run the ranks of a node as one user in one container, on GPUs that can "
                       "reach each other."},
    [REASON_GPU_BUSY] = {ONC_ALLOWED, "GPU busy while kernels or mappings had to change",
                         "Let the first messages, and the first after a buffer is freed, find the "
                         "GPU idle."},
    [REASON_CUDA_FAILED] = {ONC_REFUSED, "a CUDA call failed",
                            "Free some device memory, or build with --with-cuda-arch set to this "
                            "GPU's architecture."},
    [REASON_PML] = {ONC_REFUSED, "the PML cannot take this device buffer",
                    "Between nodes, use a UCX or libfabric that was built with CUDA."},
};

static char call_names[][ONC_NAME_SIZE] = {"MPI_Send", "MPI_Send_init"};
static const char *const form_names[] = {"single", "persistent"};
static const onc_vocabulary_t vocabulary = {
    "message", 1, 2, ONC_COPY_ROUTES, REASON_COUNT, call_names, form_names, onc_copy_route_names,
    reasons};
static onc_observer_t observer = {.vocabulary = &vocabulary};

void onc_sends_register(const void *component)
{
    onc_observer_register(&observer, component);
}

void onc_sends_stop(void)
{
    onc_observer_stop(&observer);
}

void onc_send_begin(observation_t *observation, const char *communicator, bool persistent,
                    size_t bytes)
{
    /* Not before the first message, so that a program without any gets no files for them. */
    onc_observer_start(&observer);
    if (onc_observer_active(&observer)) {
        observation->form = persistent;
        observation->bytes = bytes;
        observation->communicator = communicator;
        onc_observer_begin(&observer, observation);
    }
}

int onc_send_end(const observation_t *observation, bool exempt, send_reason_t reason)
{
    static atomic_bool told[REASON_COUNT];
    bool refused = onc_observing.strict && reasons[reason].severity == ONC_REFUSED && !exempt;
    int error = refused ? MPI_ERR_UNSUPPORTED_OPERATION : MPI_SUCCESS;
    if (refused && !atomic_exchange(&told[reason], true)) {
        onc_help(onc_runtime_topics(), "strict send", onc_hostname(), reasons[reason].text,
                 reasons[reason].remedy);
    }
    onc_observer_end(&observer, observation,
                     reason == REASON_NONE ? ONC_ROUTE_DIRECT : ONC_ROUTE_STAGED, reason, error);
    return error;
}
