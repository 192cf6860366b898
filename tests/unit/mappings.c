/* The mapping cache, with a second process as the owner of the memory. */
#include "runtime/ipc/mappings.h"
#include "runtime/cuda/idle.h"
#include "tests/mpi/support/hold.h"
#include "tests/sim/sim.h"
#include "tests/unit/ipc_peer.h"
#include "tests/unit/unit.h"

#define BYTES (2 * MIB)

static onc_gpu_t *gpu;
static peer_t *peer;

static void start(void)
{
    peer = peer_start(&gpu);
}

static void stop(void)
{
    peer_stop();
    ck_assert_uint_eq(sim_control()->counter(SIM_LIVE_MAPPINGS), 0);
}

/* Checks that the mapping shows the byte that the peer wrote. */
static mapping_t *map(remote_t buffer, unsigned char fill)
{
    mapping_t *mapping = NULL;
    uint64_t address = buffer.address;
    unsigned char found = 0;
    CU(onc_mapping_acquire(gpu, peer, buffer.export, &mapping, &address));
    CU(cuMemcpyDtoH(&found, address, 1));
    ck_assert_uint_eq(found, fill);
    return mapping;
}

static void use(remote_t buffer, unsigned char fill)
{
    mapping_t *mapping = map(buffer, fill);
    onc_mappings_release(&mapping, 1);
}

#define assert_mappings(opened, live)                                                              \
    do {                                                                                           \
        ck_assert_uint_eq(sim_control()->calls("cuIpcOpenMemHandle"), opened);                     \
        ck_assert_uint_eq(sim_control()->counter(SIM_LIVE_MAPPINGS), live);                        \
    } while (0)

START_TEST(reuses_a_mapping)
{
    remote_t buffer = peer_allocate(BYTES, 1);
    for (int i = 0; i < 3; i++) {
        use(buffer, 1);
        onc_mappings_reap(ONC_BRIEFLY);
    }
    assert_mappings(1, 1);
}
END_TEST

START_TEST(keeps_mappings_that_are_in_use)
{
    mapping_t *held[3];
    for (int i = 0; i < LENGTH(held); i++) {
        held[i] = map(peer_allocate(BYTES, i), i);
    }
    use(peer_allocate(BYTES, 9), 9);
    onc_mappings_flush();
    assert_mappings(4, 3);
    onc_mappings_release(held, LENGTH(held));
    assert_mappings(4, 3);
    onc_mappings_flush();
    assert_mappings(4, 0);
}
END_TEST

START_TEST(maps_anew_when_an_address_is_freed_and_allocated_again)
{
    remote_t old = peer_allocate(BYTES, 1);
    use(old, 1);
    peer_free(old);
    remote_t fresh = peer_allocate(BYTES, 2);
    ck_assert_uint_eq(fresh.address, old.address);
    use(fresh, 2);
    assert_mappings(2, 1);
}
END_TEST

START_TEST(a_busy_context_keeps_only_a_reused_address_from_being_mapped)
{
    CUstream stream;
    hold_t *hold = hold_new();
    remote_t old = peer_allocate(BYTES, 1), other = peer_allocate(BYTES, 2);
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    use(old, 1);
    hold_start(hold, stream);
    peer_free(old);
    remote_t fresh = peer_allocate(BYTES, 3);
    mapping_t *mapping = NULL;
    ck_assert_int_eq(onc_mapping_acquire(gpu, peer, fresh.export, &mapping, &(uint64_t){0}),
                     ONC_ERROR_BUSY);
    use(other, 2);
    hold_release(hold);
    use(fresh, 3);
    assert_mappings(3, 2);
    hold_free(hold);
}
END_TEST

START_TEST(unmaps_what_the_owner_has_freed)
{
    remote_t freed = peer_allocate(BYTES, 1), kept = peer_allocate(BYTES, 2);
    use(freed, 1);
    use(kept, 2);
    peer_free(freed);
    onc_mappings_reap(ONC_BRIEFLY);
    use(kept, 2);
    assert_mappings(2, 1);
}
END_TEST

START_TEST(flushes_and_tries_again_when_cuda_refuses)
{
    use(peer_allocate(BYTES, 1), 1);
    sim_control()->fail("cuIpcOpenMemHandle", 1, 1, SIM_USUAL_ERROR);
    use(peer_allocate(BYTES, 2), 2);
    assert_mappings(3, 1);
}
END_TEST

/* More are withdrawn than the owner's log holds. */
START_TEST(unmaps_all_of_a_great_many_freed_buffers)
{
    enum {
        MANY = WITHDRAWAL_LOG + 100
    };
    static remote_t buffers[MANY];
    for (int i = 0; i < MANY; i++) {
        buffers[i] = peer_allocate(512, 1);
        use(buffers[i], 1);
    }
    for (int i = MANY - 1; i >= 0; i--) {
        peer_free(buffers[i]);
    }
    assert_mappings(MANY, MANY);
    onc_mappings_reap(ONC_BRIEFLY);
    assert_mappings(MANY, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, reuses_a_mapping);
    tcase_add_test(tests, keeps_mappings_that_are_in_use);
    tcase_add_test(tests, maps_anew_when_an_address_is_freed_and_allocated_again);
    tcase_add_test(tests, a_busy_context_keeps_only_a_reused_address_from_being_mapped);
    tcase_add_test(tests, unmaps_what_the_owner_has_freed);
    tcase_add_test(tests, unmaps_all_of_a_great_many_freed_buffers);
    tcase_add_test(tests, flushes_and_tries_again_when_cuda_refuses);
}
