#include "collectives/call/vocabulary.h"

const char *const route_names[ROUTE_COUNT] = {"pass",   "shared",   "nccl",
                                              "staged", "messages", "peer"};

const onc_reason_t reasons[REASON_COUNT] = {
    [REASON_NONE] = {SCOPE_NONE, "no reason", "Nothing needs to change."},
    [REASON_SMALL] = {SCOPE_SPEED, "small message",
                      "This is the faster way at this size; `ompi-nccl tune` measures where that "
                      "ends on your machines."},
    [REASON_NOT_AGREED] =
        {SCOPE_SPEED, "device buffers after a run of host buffers",
         "Between nodes, ranks notice within 64 calls. A communicator of their own "
         "for device buffers avoids that."},
    [REASON_SINGLE_INT] = {SCOPE_SPEED, "nonblocking call on a single int",
                           "Open MPI makes such calls itself, out of order. Use the blocking form, "
                           "or another type."},
    [REASON_HOST_MEMORY] = {SCOPE_BUFFERS, "host memory on some rank",
                            "Pass device memory for all buffers on all ranks."},
    [REASON_TWO_DEVICES] = {SCOPE_BUFFERS, "buffers on two devices",
                            "Keep a rank's send and receive buffers on one device."},
    [REASON_COMMUNICATOR] = {SCOPE_CALL, "intercommunicator or neighbourhood collective",
                             "Use a dense collective on an intracommunicator, or exchange "
                             "longer blocks."},
    [REASON_TYPE] = {SCOPE_CALL, "type without a GPU reduction",
                     "Use a type of at most 64 bits per number."},
    [REASON_USER_OP] = {SCOPE_CALL, "user-defined op", "Use a predefined op."},
    [REASON_FORCED] = {SCOPE_CALL, "route forced by coll_nccl_route",
                       "Set coll_nccl_route to auto."},
    [REASON_GPU_BUSY] = {SCOPE_TEAM, "GPU busy while set-up was due",
                         "Make one collective on device buffers while no kernel is running."},
    [REASON_CROWDED] = {SCOPE_TEAM, "more than 32 ranks on one GPU",
                        "Run fewer ranks on each GPU."},
    [REASON_NO_SHARED_MEMORY] = {SCOPE_TEAM, "no shared memory between ranks",
                                 "Check that /dev/shm has room and is common to the ranks of a "
                                 "node, and free unused communicators and requests."},
    [REASON_NO_KERNELS] = {SCOPE_TEAM, "kernels could not be loaded",
                           "Free some device memory, or build with --with-cuda-arch set to this "
                           "GPU's architecture."},
    [REASON_NO_SCRATCH] = {SCOPE_TEAM, "no device memory for scratch",
                           "Free some device memory, or change coll_nccl_scratch_size."},
    [REASON_NO_IPC] = {SCOPE_TEAM, "CUDA IPC refused",
                       "Run the ranks of a node as one user in one container, with one context "
                       "for each device."},
    [REASON_OWN_CONTEXT] =
        {SCOPE_TEAM, "context made by cuCtxCreate",
         "NCCL works in a device's primary context; allocate the buffers there."},
    [REASON_NO_NCCL] = {SCOPE_TEAM, "NCCL missing",
                        "Put libnccl.so.2 on LD_LIBRARY_PATH, or name it in coll_nccl_library."},
    [REASON_NCCL_FAILED] = {SCOPE_TEAM, "NCCL failed to start",
                            "Run with NCCL_DEBUG=WARN to see why."},
    [REASON_NCCL_REFUSED] = {SCOPE_TEAM, "NCCL cannot do this kind of call",
                             "Run with NCCL_DEBUG=WARN to see why. Free some device memory, or "
                             "unset NCCL_ALGO and NCCL_PROTO."},
    [REASON_BROKEN] = {SCOPE_TEAM, "earlier error on this communicator",
                       "Mend the cause of that error, or use a new communicator."},
    [REASON_SETTINGS_DIFFER] = {SCOPE_TEAM, "ranks differ in release or parameters",
                                "Give all ranks the same ompi-nccl and the same coll_nccl_* "
                                "parameters."},
    [REASON_NO_PLUGIN] = {SCOPE_TEAM, "a rank lacks the plug-in",
                          "Install ompi-nccl on every node, and turn it on for every rank."},
    [REASON_OVERLAP] = {SCOPE_BUFFERS, "send and receive buffers overlap",
                        "MPI does not allow that. Use MPI_IN_PLACE, or separate buffers."},
    [REASON_UNEQUAL_ENDS] = {SCOPE_CALL, "ranks that give a block different sizes",
                             "MPI does not allow that. Receive exactly what is sent."},
    [REASON_OTHER_THREAD] = {SCOPE_SPEED, "another thread's call was waiting for late ranks",
                             "This happens only as a second thread makes its first collectives."},
    [REASON_NO_HOOKS] = {SCOPE_TEAM, "the program's CUDA calls cannot be watched",
                         "Leave accelerator_cuda_hooks at true, and use NVIDIA's own libcuda.so.1 "
                         "with no wrapper in its place."},
    [REASON_OWN_NCCL] = {SCOPE_CALL, "nonblocking call in a program that uses NCCL itself",
                         "Its NCCL kernels and ours could wait for each other. Blocking calls can "
                         "still go by NCCL."},
    [REASON_NEW_BUFFER] = {SCOPE_SPEED, "small call on a new buffer",
                           "This is the faster way for a buffer that is soon freed. One that is "
                           "kept is mapped after 16 uses."},
};

bool reason_outranks(reason_t reason, reason_t other)
{
    return reasons[reason].severity != reasons[other].severity
               ? reasons[reason].severity > reasons[other].severity
               : reason > other;
}
