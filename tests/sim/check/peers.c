/* The rules for another GPU's memory, which one real card cannot show. */
#include "tests/sim/check/support.h"

#include <signal.h>

enum {
    WORDS = 8192,
    VALUE = 7
};

static CUipcMemHandle handle;

/* Returns the first rank's buffer on that rank, and 0 on the other. */
static CUdeviceptr export_from_first_rank(int device)
{
    start_cuda(device);
    const CUdeviceptr buffer = rank == 0 ? new_words(WORDS, 0) : 0;
    if (rank == 0) {
        OK(cuIpcGetMemHandle(&handle, buffer));
    }
    share_from_first_rank(&handle, sizeof handle);
    return buffer;
}

static void expect_refusal(int device, unsigned flags, CUresult error)
{
    export_from_first_rank(device);
    if (rank == 1) {
        CUdeviceptr mapped;
        GIVES(cuIpcOpenMemHandle(&mapped, handle, flags), error);
    }
    barrier();
}

PARALLEL_TEST(mapping_another_device_needs_the_flag_for_peer_access, 2)
{
    expect_refusal(rank, 0, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
}

PARALLEL_TEST(a_pair_without_peer_access_cannot_map, 2)
{
    setenv("ONC_SIM_APART", "1", 1);
    expect_refusal(rank, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
}

/* Under a cgroup, each process knows its one device as device 0. */
PARALLEL_TEST(a_device_that_a_cgroup_hides_cannot_be_mapped, 2)
{
    setenv("ONC_SIM_CGROUP", rank == 0 ? "0" : "1", 1);
    expect_refusal(0, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CUDA_ERROR_INVALID_VALUE);
}

static void write_to_peer_and_signal(bool system_scope)
{
    const CUdeviceptr own = export_from_first_rank(rank);
    if (rank == 1) {
        CUdeviceptr mapped;
        OK(cuIpcOpenMemHandle(&mapped, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        const signal_t signal = {new_words(2, 0), new_words(1, 0), system_scope, 0, 0};
        launch_copy(mapped, new_words(WORDS, VALUE), WORDS * sizeof(unsigned), signal);
        OK(cuCtxSynchronize());
        ck_assert_uint_eq(word_at(signal.flag), 1);
    }
    barrier();
    if (rank == 0) {
        ck_assert_uint_eq(word_at(own + (WORDS - 1) * sizeof(unsigned)), VALUE);
    }
}

PARALLEL_TEST(a_write_to_a_peer_arrives_after_a_system_fence, 2)
{
    write_to_peer_and_signal(true);
}

static void signal_without_a_fence(void)
{
    write_to_peer_and_signal(false);
}

FATAL_TEST(signalling_a_write_to_a_peer_needs_a_system_fence, SIGABRT, "without a fence of system")
{
    run_ranks(signal_without_a_fence, 2);
}
