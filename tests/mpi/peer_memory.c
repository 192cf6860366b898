/* What must hold before one rank touches another's device memory. CUDA starts after MPI_Init. */
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/ordered.h"
#include "tests/mpi/support/sums.h"
#include "tests/sim/sim.h"

#define WORLD MPI_COMM_WORLD
#define OTHER (1 - world_rank)
#define WORDS(buffer) (int)((buffer).bytes / 4), MPI_UINT32_T

static MPI_Win window_over(const buffer_t *memory)
{
    MPI_Win win;
    MPI_Win_create(memory->data, (MPI_Aint)memory->bytes, 1, MPI_INFO_NULL, WORLD, &win);
    return win;
}

static void put_once(const sum_t *pair, MPI_Win win, uint32_t salt)
{
    buffer_set_ramp(&pair->send, salt + (uint32_t)world_rank, 1);
    MPI_Win_fence(0, win);
    MPI_Put(pair->send.data, WORDS(pair->send), OTHER, 0, WORDS(pair->send), win);
    MPI_Win_fence(0, win);
    buffer_check_ramp(&pair->receive, salt + (uint32_t)OTHER, 1);
}

static void swap_once(const sum_t *pair, uint32_t salt)
{
    buffer_set_ramp(&pair->send, salt + (uint32_t)world_rank, 1);
    MPI_Sendrecv(pair->send.data, WORDS(pair->send), OTHER, 0, pair->receive.data,
                 WORDS(pair->receive), OTHER, 0, WORLD, MPI_STATUS_IGNORE);
    buffer_check_ramp(&pair->receive, salt + (uint32_t)OTHER, 1);
}

/* For a job in which peer access is refused, or goes astray. */
static void verdict_is_remembered(void)
{
    sum_t pair = sum_new(MEMORY_DEVICE, 64 * KIB);
    MPI_Win win = window_over(&pair.receive);
    for (uint32_t i = 0; i < 100; i++) {
        put_once(&pair, win, i);
        swap_once(&pair, 3 * i);
    }
    uint64_t opened = sim_control()->calls("cuIpcOpenMemHandle");
    CHECK(opened <= 2, "%d mappings were opened", (int)opened);
    MPI_Win_free(&win);
    sum_free(&pair);
}

/* A busy rank keeps its peer's freed buffer mapped, and the next one has the same address. */
static void address_is_reused(void)
{
    hold_t *hold = hold_new();
    CUstream stream = stream_new();
    for (uint32_t round = 0; round < 4; round++) {
        bool stays_busy = (uint32_t)world_rank == round % 2;
        sum_t pair = sum_new(MEMORY_DEVICE, 4 * MIB);
        sum_run(&pair, WORLD, round);
        if (stays_busy)
            hold_briefly(hold, stream);
        MPI_Barrier(WORLD);
        if (!stays_busy) {
            sum_free(&pair);
            pair = sum_new(MEMORY_DEVICE, 4 * MIB);
        }
        swap_once(&pair, round);
        if (stays_busy)
            hold_release(hold);
        sum_free(&pair);
    }
    CU(cuStreamDestroy(stream));
    hold_free(hold);
}

static uint64_t flushes(void)
{
    return sim_control()->calls("cuFlushGPUDirectRDMAWrites");
}

/* For a job on several nodes, each with two ranks and two GPUs. */
static void network_writes_are_flushed(void)
{
    MPI_Comm node;
    gpu_use(world_rank % 2);
    MPI_Comm_split(WORLD, world_rank / 2, 0, &node);
    sum_t pair = sum_new(MEMORY_DEVICE, MIB);
    MPI_Win win;
    MPI_Win_create(pair.receive.data, MIB, 1, MPI_INFO_NULL, node, &win);
    for (int use = 0; use < 6; use++) {
        uint64_t before = flushes();
        if (use / 2 == 0)
            MPI_Sendrecv(pair.send.data, WORDS(pair.send), world_rank ^ 1, 0, pair.receive.data,
                         WORDS(pair.receive), world_rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
        else if (use / 2 == 1)
            MPI_Win_fence(0, win);
        else
            sum_run(&pair, node, 1);
        CHECK(use % 2 == 0 || flushes() > before, "use %d made no flush", use);
    }
    MPI_Win_free(&win);
    sum_free(&pair);
    MPI_Comm_free(&node);
}

/* Rank 1's kernel faults. Its fence says so, and rank 0's returns. */
static void fence_reports_a_fault(void)
{
    buffer_t memory = buffer_new(MEMORY_DEVICE, KIB);
    MPI_Win win = window_over(&memory);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK(MPI_Win_fence(0, win) == MPI_SUCCESS, "the first fence failed");
    if (world_rank == 1)
        hold_fault(hold_new(), NULL);
    int error = MPI_Win_fence(0, win);
    CHECK((error != MPI_SUCCESS) == (world_rank == 1), "the fence gave %d", error);
    MPI_Win_free(&win);
}

/* Some components of Open MPI read and write these buffers with the CPU. */
static void atomics_take_device_buffers(void)
{
    for (int step = 0; step < 3; step++) {
        buffer_t memory = buffer_new(step == 0 ? MEMORY_DEVICE : MEMORY_HOST, 4);
        sum_t own = sum_new(MEMORY_DEVICE, 4);
        buffer_t place = memory;
        MPI_Win win;
        test_note("window %d", step);
        if (step == 2)
            MPI_Win_allocate(4, 1, MPI_INFO_NULL, WORLD, &place.data, &win);
        else
            win = window_over(&memory);
        buffer_set_ramp(&place, 0, 0);
        buffer_set_ramp(&own.send, 5, 0);
        MPI_Barrier(WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, OTHER, 0, win);
        MPI_Accumulate(own.send.data, WORDS(own.send), OTHER, 0, WORDS(own.send), MPI_SUM, win);
        MPI_Win_flush(OTHER, win);
        MPI_Fetch_and_op(own.send.data, own.receive.data, MPI_UINT32_T, OTHER, 0, MPI_SUM, win);
        MPI_Win_flush(OTHER, win);
        buffer_check_ramp(&own.receive, 5, 0);
        MPI_Get_accumulate(own.send.data, WORDS(own.send), own.receive.data, WORDS(own.receive),
                           OTHER, 0, WORDS(own.send), MPI_REPLACE, win);
        MPI_Win_flush(OTHER, win);
        buffer_check_ramp(&own.receive, 10, 0);
        MPI_Compare_and_swap(own.receive.data, own.send.data, own.send.data, MPI_UINT32_T, OTHER, 0,
                             win);
        MPI_Win_unlock(OTHER, win);
        buffer_check_ramp(&own.send, 5, 0);
        MPI_Barrier(WORLD);
        buffer_check_ramp(&place, 10, 0);
        MPI_Win_free(&win);
        sum_free(&own);
        buffer_free(&memory);
    }
}

/* cuMemCreate can put memory on the host that the CPU may not touch. */
static void host_memory_for_gpus_alone(void)
{
    const CUmemLocationType host_numa = 3; /* which headers name from CUDA 12.2 on */
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = host_numa};
    CUmemAccessDesc access = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu_device()},
                              .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr base;
    CU(cuMemAddressReserve(&base, 2 * MIB, 0, 0, 0));
    CU(cuMemCreate(&handle, 2 * MIB, &properties, 0));
    CU(cuMemMap(base, 2 * MIB, 0, handle, 0));
    CU(cuMemSetAccess(base, 2 * MIB, &access, 1));
    for (size_t bytes = 16; bytes <= MIB; bytes *= 256) {
        sum_t pair = {.send = {(char *)(uintptr_t)base, bytes, MEMORY_VIRTUAL, NULL},
                      .receive = {(char *)(uintptr_t)base + MIB, bytes, MEMORY_VIRTUAL, NULL},
                      .count = (int)bytes / 4};
        swap_once(&pair, 1);
        sum_run(&pair, WORLD, 2);
    }
    CU(cuMemUnmap(base, 2 * MIB));
    CU(cuMemRelease(handle));
    CU(cuMemAddressFree(base, 2 * MIB));
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"verdict", verdict_is_remembered},       {"reuse", address_is_reused},
        {"flush", network_writes_are_flushed},    {"fault", fence_reports_a_fault},
        {"atomics", atomics_take_device_buffers}, {"host-numa", host_memory_for_gpus_alone}};
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
