#include "collectives/core/vocabulary.h"

static const struct {
    const char *text, *remedy;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = {"no reason", "Nothing needs to change."},
    [REASON_SMALL] = {"small message",
                      "This is the faster way at this size; `ompi-nccl tune` measures where that "
                      "ends on your machines."},
    [REASON_NOT_AGREED] = {"device buffers after a run of host buffers",
                           "Ranks notice within coll_nccl_probe_stride calls; set it to 1 to have "
                           "them notice at once."},
    [REASON_SINGLE_INT] = {"nonblocking call on a single int",
                           "Open MPI makes such calls itself, out of order. Use the blocking form, "
                           "or another type."},
    [REASON_HOST_MEMORY] = {"host memory on some rank",
                            "Pass device memory for all buffers on all ranks."},
    [REASON_TWO_DEVICES] = {"buffers on two devices",
                            "Keep a rank's send and receive buffers on one device."},
    [REASON_COMMUNICATOR] = {"intercommunicator or neighbourhood collective",
                             "Use a dense collective on an intracommunicator."},
    [REASON_TYPE] = {"type without a GPU reduction", "Use a type of at most 64 bits per number."},
    [REASON_USER_OP] = {"user-defined op", "Use a predefined op."},
    [REASON_FORCED] = {"route forced by coll_nccl_route", "Set coll_nccl_route to auto."},
    [REASON_CROWDED] = {"more than 32 ranks on one GPU", "Run fewer ranks on each GPU."},
    [REASON_NO_SHARED_MEMORY] = {"no shared memory between ranks",
                                 "Check that /dev/shm has room and is common to the ranks of a "
                                 "node, and free unused communicators and requests."},
    [REASON_NO_KERNELS] = {"kernels could not be loaded",
                           "Free some device memory, or build with --with-cuda-arch set to this "
                           "GPU's architecture."},
    [REASON_NO_SCRATCH] = {"no device memory for scratch",
                           "Free some device memory, or change coll_nccl_scratch_size."},
    [REASON_NO_IPC] = {"CUDA IPC refused",
                       "Run the ranks of a node as one user in one container, with one context "
                       "for each device."},
    [REASON_OWN_CONTEXT] =
        {"context made by cuCtxCreate",
         "NCCL works in a device's primary context; allocate the buffers there."},
    [REASON_NO_NCCL] = {"NCCL missing",
                        "Put libnccl.so.2 on LD_LIBRARY_PATH, or name it in coll_nccl_library."},
    [REASON_NCCL_FAILED] = {"NCCL failed to start", "Run with NCCL_DEBUG=WARN to see why."},
    [REASON_BROKEN] = {"earlier error on this communicator",
                       "Mend the cause of that error, or use a new communicator."},
    [REASON_SETTINGS_DIFFER] = {"ranks differ in release or parameters",
                                "Give all ranks the same ompi-nccl and the same coll_nccl_* "
                                "parameters."},
};

const char *kind_name(kind_t kind)
{
    static const char *const names[KIND_COUNT] = {
        [KIND_ALLREDUCE] = "Allreduce",
        [KIND_REDUCE] = "Reduce",
        [KIND_REDUCE_SCATTER] = "Reduce_scatter",
        [KIND_REDUCE_SCATTER_BLOCK] = "Reduce_scatter_block",
        [KIND_SCAN] = "Scan",
        [KIND_EXSCAN] = "Exscan",
        [KIND_BCAST] = "Bcast",
        [KIND_ALLGATHER] = "Allgather",
        [KIND_ALLGATHERV] = "Allgatherv",
        [KIND_GATHER] = "Gather",
        [KIND_GATHERV] = "Gatherv",
        [KIND_SCATTER] = "Scatter",
        [KIND_SCATTERV] = "Scatterv",
        [KIND_ALLTOALL] = "Alltoall",
        [KIND_ALLTOALLV] = "Alltoallv",
        [KIND_ALLTOALLW] = "Alltoallw",
        [KIND_NEIGHBOR_ALLGATHER] = "Neighbor_allgather",
        [KIND_NEIGHBOR_ALLGATHERV] = "Neighbor_allgatherv",
        [KIND_NEIGHBOR_ALLTOALL] = "Neighbor_alltoall",
        [KIND_NEIGHBOR_ALLTOALLV] = "Neighbor_alltoallv",
        [KIND_NEIGHBOR_ALLTOALLW] = "Neighbor_alltoallw",
        [KIND_BARRIER] = "Barrier",
        [KIND_REDUCE_LOCAL] = "Reduce_local",
    };
    return names[kind];
}

const char *form_name(form_t form)
{
    static const char *const names[FORM_COUNT] = {"blocking", "nonblocking", "persistent"};
    return names[form];
}

const char *route_name(route_t route)
{
    static const char *const names[ROUTE_COUNT] = {"pass", "shared", "nccl", "staged"};
    return names[route];
}

const char *reason_text(reason_t reason)
{
    return reasons[reason].text;
}

const char *reason_remedy(reason_t reason)
{
    return reasons[reason].remedy;
}
