/* The table of exports. A test stands in for a peer by counting itself as an importer. */
#include "runtime/ipc/exports.h"
#include "tests/mpi/support/test.h"
#include "tests/sim/sim.h"
#include "tests/unit/ipc_peer.h"
#include "tests/unit/unit.h"

enum {
    SMALL = 512,
    MANY = 2000,
    FEW = 200
};

static onc_gpu_t *gpu;
static export_t *table;

static void start(void)
{
    gpu = ipc_start();
    table = onc_segment_own()->segment->exports;
}

static int acquire(onc_pointer_t pointer)
{
    int index = -1;
    CU(onc_export_acquire(gpu, &pointer, &index));
    return index;
}

/* What a collective does on the owner's side. */
static int use(onc_pointer_t pointer)
{
    int index = acquire(pointer);
    table[index].importers = 1;
    onc_export_release(index);
    return index;
}

static onc_pointer_t allocate(size_t bytes)
{
    CUdeviceptr address = 0;
    onc_pointer_t pointer;
    CU(cuMemAlloc(&address, bytes));
    ck_assert(onc_pointer_on_device((void *)address, &pointer));
    return pointer;
}

START_TEST(a_use_asks_the_driver_nothing)
{
    static onc_pointer_t buffers[MANY];
    for (int i = 0; i < MANY; i++)
        use(buffers[i] = allocate(SMALL));
    uint64_t queries = sim_control()->calls("cuPointerGetAttributes");
    for (int i = 0; i < MANY; i++)
        use(buffers[i]);
    ck_assert_uint_eq(sim_control()->calls("cuPointerGetAttributes"), queries);
    ck_assert_uint_eq(sim_control()->calls("cuIpcGetMemHandle"), MANY + 1); /* and the probe */
}
END_TEST

START_TEST(a_free_withdraws_that_buffer_alone)
{
    onc_pointer_t freed = allocate(SMALL), kept = allocate(SMALL);
    int freed_index = use(freed), kept_index = use(kept);
    CU(cuMemFree(freed.base));
    ck_assert_uint_eq(table[freed_index].buffer_id, 0);
    ck_assert_uint_eq(table[kept_index].buffer_id, kept.buffer_id);
    ck_assert_uint_eq(onc_segment_own()->segment->withdrawals, 1);
}
END_TEST

START_TEST(a_reset_withdraws_all)
{
    for (int i = 0; i < FEW; i++)
        use(allocate(SMALL));
    CU(cuDevicePrimaryCtxReset(0));
    ck_assert_uint_eq(onc_segment_own()->segment->withdrawals, FEW);
}
END_TEST

/* The hooks take a call that is made with the GPU entered for one of ours. */
START_TEST(withdraws_a_buffer_whose_free_went_unseen_when_its_address_returns)
{
    onc_pointer_t old = allocate(SMALL);
    int index = use(old);
    bool switched = onc_gpu_enter(gpu);
    CU(cuMemFree(old.base));
    onc_gpu_leave(switched);
    ck_assert_uint_eq(table[index].buffer_id, old.buffer_id);
    onc_pointer_t fresh = allocate(SMALL);
    ck_assert_uint_eq(fresh.base, old.base);
    ck_assert_int_ne(use(fresh), index);
    ck_assert_uint_eq(table[index].buffer_id, 0);
    table[index].importers = 0;
    ck_assert_int_eq(use(allocate(SMALL)), index);
}
END_TEST

START_TEST(an_allocation_that_held_memory_cannot_help_fails_at_once)
{
    onc_pointer_t freed = allocate(SMALL);
    CUdeviceptr address = 0;
    use(freed);
    CU(cuMemFree(freed.base));
    ck_assert_int_eq(cuMemAlloc(&address, (size_t)1 << 40), CUDA_ERROR_OUT_OF_MEMORY);
    ck_assert_uint_eq(onc_segment_own()->segment->memory_wanted_until, 0);
}
END_TEST

static CUresult export_anything(CUipcMemHandle *handle, CUdeviceptr address)
{
    (void)handle, (void)address;
    return CUDA_SUCCESS;
}

/* The addresses are made up, as the simulated driver cannot hold this many buffers. */
START_TEST(evicts_the_oldest_that_is_not_in_use_from_a_full_table)
{
    onc_pointer_t held = allocate(SMALL), oldest = allocate(SMALL);
    int held_index = acquire(held), oldest_index = use(oldest);
    onc_cuda.cuIpcGetMemHandle = export_anything;
    for (uint64_t i = 1; i <= EXPORTS + FEW; i++) {
        onc_export_release(acquire(
            (onc_pointer_t){.context = held.context, .base = i, .size = 1, .buffer_id = -i}));
    }
    ck_assert_uint_eq(table[held_index].buffer_id, held.buffer_id);
    ck_assert_uint_eq(table[oldest_index].buffer_id, 0);
}
END_TEST

START_TEST(a_freed_buffer_obstructs_its_address_until_it_is_unmapped)
{
    onc_pointer_t old = allocate(SMALL), far = allocate(8 * MIB);
    int index = use(old);
    ck_assert(!onc_exports_obstruct(&old));
    CU(cuMemFree(old.base));
    onc_pointer_t beside = {.base = old.base + SMALL, .size = SMALL};
    far.base += 4 * MIB, far.size = SMALL;
    ck_assert(onc_exports_obstruct(&beside) && !onc_exports_obstruct(&far));
    table[index].importers = 0;
    ck_assert(!onc_exports_obstruct(&beside));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, ipc_stop);
    tcase_add_test(tests, a_use_asks_the_driver_nothing);
    tcase_add_test(tests, a_free_withdraws_that_buffer_alone);
    tcase_add_test(tests, a_reset_withdraws_all);
    tcase_add_test(tests, withdraws_a_buffer_whose_free_went_unseen_when_its_address_returns);
    tcase_add_test(tests, an_allocation_that_held_memory_cannot_help_fails_at_once);
    tcase_add_test(tests, a_freed_buffer_obstructs_its_address_until_it_is_unmapped);
    tcase_add_test(tests, evicts_the_oldest_that_is_not_in_use_from_a_full_table);
}
