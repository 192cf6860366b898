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
    gpu = ipc_start(0);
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
    onc_exports_sweep();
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

/* The background thread sweeps too, at any moment, and that is no part of what a call costs. */
static _Thread_local uint64_t own_queries;
static __typeof__(onc_cuda.cuPointerGetAttributes) query_driver;

static CUresult count_query(unsigned count, CUpointer_attribute *attributes, void **values,
                            CUdeviceptr address)
{
    own_queries++;
    return query_driver(count, attributes, values, address);
}

START_TEST(costs_the_same_with_any_number_of_buffers)
{
    static onc_pointer_t buffers[MANY];
    uint64_t most = 0;
    query_driver = onc_cuda.cuPointerGetAttributes;
    onc_cuda.cuPointerGetAttributes = count_query;
    for (int i = 0; i < 2 * MANY; i++) {
        buffers[i % MANY] = i < MANY ? allocate(SMALL) : buffers[i % MANY];
        uint64_t before = own_queries;
        use(buffers[i % MANY]);
        most = i >= MANY && own_queries - before > most ? own_queries - before : most;
    }
    ck_assert_uint_eq(sim_control()->calls("cuIpcGetMemHandle"), MANY + 1); /* and the probe */
    ck_assert_uint_gt(most, 0);
    ck_assert_uint_le(most, 24);
    ck_assert_uint_le(sim_control()->calls("cuPointerGetAttributes"), (uint64_t)2 * MANY * 48);
}
END_TEST

static void use_others(void)
{
    for (int i = 0; i < FEW; i++) {
        use(allocate(SMALL));
    }
}

START_TEST(finds_a_large_freed_buffer_at_once_however_old)
{
    onc_pointer_t large = allocate(16 * MIB);
    int index = use(large);
    use_others();
    CU(cuMemFree(large.base));
    onc_exports_sweep();
    ck_assert_uint_eq(table[index].buffer_id, 0);
    table[index].importers = 0;
    ck_assert(!onc_exports_returning());
}
END_TEST

START_TEST(finds_all_buffers_that_were_freed_together)
{
    onc_pointer_t buffers[FEW];
    for (int i = 0; i < FEW; i++) {
        use(buffers[i] = allocate(SMALL));
    }
    for (int i = 0; i < FEW; i++) {
        CU(cuMemFree(buffers[i].base));
    }
    onc_exports_sweep();
    ck_assert_uint_eq(onc_segment_own()->segment->withdrawals, FEW);
}
END_TEST

/* Neither recent nor among the largest. */
static onc_pointer_t free_an_old_buffer(int *index)
{
    use_others();
    onc_pointer_t old = allocate(SMALL);
    *index = use(old);
    use_others();
    CU(cuMemFree(old.base));
    return old;
}

START_TEST(finds_any_freed_buffer_in_a_full_sweep)
{
    int index = -1;
    free_an_old_buffer(&index);
    onc_exports_sweep_all();
    ck_assert_uint_eq(table[index].buffer_id, 0);
    ck_assert_uint_eq(onc_segment_own()->segment->withdrawals, 1);
}
END_TEST

START_TEST(withdraws_a_freed_buffer_when_its_address_returns)
{
    int index = -1;
    onc_pointer_t old = free_an_old_buffer(&index), fresh = allocate(SMALL);
    ck_assert_uint_eq(fresh.base, old.base);
    ck_assert_int_ne(use(fresh), index);
    ck_assert_uint_eq(table[index].buffer_id, 0);
    table[index].importers = 0;
    ck_assert_int_eq(use(allocate(SMALL)), index);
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
    tcase_add_test(tests, costs_the_same_with_any_number_of_buffers);
    tcase_add_test(tests, finds_a_large_freed_buffer_at_once_however_old);
    tcase_add_test(tests, finds_all_buffers_that_were_freed_together);
    tcase_add_test(tests, finds_any_freed_buffer_in_a_full_sweep);
    tcase_add_test(tests, withdraws_a_freed_buffer_when_its_address_returns);
    tcase_add_test(tests, a_freed_buffer_obstructs_its_address_until_it_is_unmapped);
    tcase_add_test(tests, evicts_the_oldest_that_is_not_in_use_from_a_full_table);
}
