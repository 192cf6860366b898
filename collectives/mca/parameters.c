#include "collectives/mca/module.h"

#include "collectives/call/settings.h"
#include "messages/messages.h"
#include "runtime/topology/network.h"
#include "runtime/util/parameters.h"

#include "opal_config.h"

#include "opal/mca/base/mca_base_var.h"

#include <limits.h>

static const char *const routes[] = {
    [FORCE_NOTHING] = "auto",  [FORCE_SHARED] = "shared", [FORCE_NCCL] = "nccl",
    [FORCE_STAGED] = "staged", [FORCE_PEER] = "peer",     NULL};

static const char *const staging_choices[] = {
    [STAGING_AUTO] = "auto", [STAGING_ALWAYS] = "always", [STAGING_NEVER] = "never", NULL};

#define PARAMETER(field, kind, value_, level_, ...)                                                \
    {                                                                                              \
        .name = #field, .type = ONC_PARAMETER_##kind, .value = &settings.field, .initial = value_, \
        .level = level_, .help = __VA_ARGS__                                                       \
    }

static onc_parameter_t table[] = {
    PARAMETER(priority, INT, "95", 9,
              "Priority among coll components. Keep it above 78, that of Open MPI's own coll/cuda, "
              "and above that of any component that cannot take device buffers.",
              .least = -1, .most = 100),
    PARAMETER(verbose, INT, "0", 2,
              "1 logs set-up and each reason for staging; 2 adds a line at the beginning and at "
              "the end of each collective; 10 adds each change of state within one.",
              .most = 100),
    PARAMETER(route, CHOICE, "auto", 4,
              "Route for device buffers: auto, shared (our kernels, if all ranks are on one GPU), "
              "peer (our kernels across the GPUs of a node, with or without NVLink; on one GPU, "
              "each rank acts as if it had its own), nccl (also on one GPU) or staged (through the "
              "host). With shared, peer or nccl, ranks agree on every call and size thresholds do "
              "not apply. What peer cannot do takes the usual route, and what the other two cannot "
              "is staged.",
              .choices = routes),
    PARAMETER(strict, BOOL, "false", 2,
              "Make staging device buffers through the host an MPI error. Ranks then agree on "
              "every call and size thresholds do not apply."),
    PARAMETER(vote_in_memory, BOOL, "true", 6,
              "Ranks on several GPUs of one node agree through shared memory. With false they "
              "send messages, as ranks on several nodes do."),
    PARAMETER(
        progress_thread, BOOL, "true", 5,
        "A thread takes nonblocking and persistent collectives to their end while the program "
        "makes no MPI calls: within a node, and under MPI_THREAD_MULTIPLE between nodes too."),
    PARAMETER(
        nccl_min_bytes, SIZE, "8K", 5,
        "With a GPU for each rank, smaller messages are staged rather than sent through NCCL. "
        "Unless this is set, the size between nodes is 64K to 2M, by the kind of network. "
        "`ompi-nccl tune` measures it."),
    PARAMETER(peer_max_bytes, SIZE, "8M", 5,
              "Where NVLink joins all the GPUs of a communicator, messages up to this size take "
              "the peer route, and larger ones NCCL. 0 turns that route off. `ompi-nccl tune` "
              "measures it."),
    PARAMETER(scratch_min_bytes, SIZE, "1M", 5,
              "Smaller messages in memory that other ranks cannot map (pools, virtual and managed "
              "memory) are staged rather than copied through device scratch. Unless this is set, "
              "the limit is 1K under MPS for all but managed memory. `ompi-nccl tune` "
              "measures it."),
    PARAMETER(
        stage_messages, CHOICE, "auto", 4,
        "Stage the point-to-point messages that the PML carries through the host: auto (unless it "
        "takes device memory, and is not UCX on sockets), always or never. With never, they still "
        "wait for the default stream.",
        .choices = staging_choices),
    PARAMETER(scratch_size, SIZE, "96M", 5,
              "Device memory that a rank may take for scratch, on each GPU and when first needed: "
              "this much for collectives, and a third more than this for messages. Larger calls go "
              "through it in parts."),
    PARAMETER(pinned_limit, SIZE, "256M", 5,
              "Most pinned host memory that a rank keeps for staging between calls, and that its "
              "messages pin while they are under way."),
    PARAMETER(max_nccl_comms, INT, "8", 5,
              "Most NCCL communicators that a rank keeps. The least recently used makes way, and "
              "is started again if needed.",
              .least = 1, .most = INT_MAX),
    PARAMETER(warn_after, INT, "120", 3,
              "Seconds that a collective on device buffers waits before a warning names the "
              "missing ranks. 0 is never.",
              .most = INT_MAX),
    PARAMETER(
        fail_after, INT, "0", 3,
        "Seconds that a collective on device buffers waits before it fails with an MPI "
        "error. 0 is never. With any other value, small calls between nodes cost an agreement.",
        .most = INT_MAX),
    PARAMETER(library, TEXT, "libnccl.so.2", 3, "Name or path of the NCCL library."),
    PARAMETER(report_dir, TEXT, "", 3,
              "Folder in which each rank leaves its counts for `ompi-nccl report`."),
    PARAMETER(trace_dir, TEXT, "", 3,
              "Folder in which each rank leaves the beginning and end of its collectives for "
              "`ompi-nccl report`."),
    PARAMETER(nvtx, BOOL, "false", 3, "Mark each collective with an NVTX range, for Nsight."),
};

static bool is_set(const char *name)
{
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    mca_base_var_get_value(mca_base_var_find(NULL, "coll", "nccl", name), NULL, &source, NULL);
    return source != MCA_BASE_VAR_SOURCE_DEFAULT;
}

void parameters_register(const void *component)
{
    onc_parameters_register(component, table, sizeof table / sizeof *table);
    settings.is_tuned = is_set("nccl_min_bytes");
    settings.scratch_is_tuned = is_set("scratch_min_bytes");
    settings.on_sockets = onc_nccl_has_only_sockets(ONC_RDMA_DEVICES);
}
