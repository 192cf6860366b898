#include "runtime/cuda/pointer.h"
#include "tests/mpi/support/memory.h"
#include "tests/sim/sim.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <sys/mman.h>

static void start(void)
{
    ck_assert(onc_driver_load());
    gpu_start();
}

START_TEST(describes_each_kind_of_memory)
{
    memory_t kind = _i;
    start();
    gpu_use(3);
    buffer_t buffer = buffer_new(kind, MIB);
    uintptr_t last = (uintptr_t)buffer.data + MIB - 1;
    onc_pointer_t pointer;
    ck_assert_int_eq(onc_pointer_on_device((void *)last, &pointer), memory_is_device(kind));
    if (memory_is_device(kind)) {
        ck_assert_int_eq(pointer.device, 3);
        ck_assert_int_eq(pointer.managed, kind == MEMORY_MANAGED);
        ck_assert_int_eq(pointer.exportable, kind == MEMORY_DEVICE || kind == MEMORY_PIECE);
        ck_assert_int_eq(pointer.context == NULL, kind == MEMORY_POOL || kind == MEMORY_VIRTUAL);
        ck_assert(pointer.base <= (uintptr_t)buffer.data && last < pointer.base + pointer.size);
    }
    buffer_free(&buffer);
}
END_TEST

START_TEST(tells_a_new_allocation_from_a_freed_one)
{
    start();
    buffer_t buffer = buffer_new(MEMORY_DEVICE, MIB);
    const char *address = buffer.data;
    onc_pointer_t before, after;
    ck_assert(onc_pointer_on_device(address, &before));
    buffer_free(&buffer);
    ck_assert(!onc_pointer_on_device(address, &after));
    buffer = buffer_new(MEMORY_DEVICE, MIB);
    ck_assert(onc_pointer_on_device(buffer.data, &after));
    ck_assert_uint_ne(before.buffer_id, after.buffer_id);
}
END_TEST

START_TEST(takes_everything_for_host_memory_before_cuda_starts)
{
    static int global;
    onc_pointer_t pointer;
    ck_assert(!onc_pointer_on_device(&global, &pointer));
    ck_assert(onc_driver_load());
    ck_assert(!onc_pointer_on_device(&global, &pointer));
    ck_assert_uint_eq(sim_control()->calls("cuInit"), 0);
}
END_TEST

START_TEST(does_not_ask_the_driver_about_the_stack)
{
    start();
    onc_pointer_t pointer;
    ck_assert(!onc_pointer_on_device(__builtin_frame_address(0), &pointer));
    ck_assert_uint_eq(sim_control()->calls("cuPointerGetAttributes"), 0);
}
END_TEST

static int sbrk_calls;

/* Stands in for UCX's replacement, which is not safe beside malloc in another thread. */
__attribute__((visibility("default"))) void *counting_sbrk(intptr_t increment) __asm__("sbrk");

void *counting_sbrk(intptr_t increment)
{
    (void)increment;
    sbrk_calls++;
    return MAP_FAILED;
}

START_TEST(knows_the_heap_without_sbrk)
{
    start();
    onc_pointer_t pointer;
    void *memory = malloc(16);
    ck_assert(!onc_pointer_on_device(memory, &pointer));
    free(memory);
    ck_assert_int_eq(sbrk_calls, 0);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they have their own heap */
    ck_assert_uint_eq(sim_control()->calls("cuPointerGetAttributes"), 0);
#endif
}
END_TEST

static void *pin(bool by_registering)
{
    void *memory = NULL;
    if (by_registering) {
        memory = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CU(cuMemHostRegister(memory, MIB, 0));
    } else {
        CU(cuMemHostAlloc(&memory, MIB, 0));
    }
    return memory;
}

START_TEST(knows_pinned_memory_until_it_is_freed)
{
    enum {
        FREE,
        UNREGISTER,
        RESET
    };
    start();
    void *memory = pin(_i == UNREGISTER);
    ck_assert(!onc_pointer_on_device(memory, NULL));
    uint64_t asked = sim_control()->calls("cuPointerGetAttributes");
    ck_assert(!onc_pointer_on_device(memory, NULL) && onc_pointer_is_plainly_on_host(memory));
    ck_assert_uint_eq(sim_control()->calls("cuPointerGetAttributes"), asked);

    CU(_i == FREE         ? cuMemFreeHost(memory)
       : _i == UNREGISTER ? cuMemHostUnregister(memory)
                          : cuDevicePrimaryCtxReset(0));
    ck_assert(!onc_pointer_on_device(memory, NULL));
    ck_assert_uint_gt(sim_control()->calls("cuPointerGetAttributes"), asked);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, describes_each_kind_of_memory, 0, MEMORY_KINDS);
    tcase_add_test(tests, tells_a_new_allocation_from_a_freed_one);
    tcase_add_test(tests, takes_everything_for_host_memory_before_cuda_starts);
    tcase_add_test(tests, does_not_ask_the_driver_about_the_stack);
    tcase_add_test(tests, knows_the_heap_without_sbrk);
    tcase_add_loop_test(tests, knows_pinned_memory_until_it_is_freed, 0, 3);
}
