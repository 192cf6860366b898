#include "runtime/topology/numa.h"
#include "runtime/cuda/driver.h"
#include "tests/mpi/support/test.h"
#include "tests/unit/two_sockets.h"
#include "tests/unit/unit.h"

#include <hwloc.h>

static const void *bound_pages;
static unsigned long bound_nodes;

/* Replaces hwloc's own, since the machine that runs this need not have a second NUMA node. */
int hwloc_set_area_membind(hwloc_topology_t topology, const void *addr, size_t len,
                           hwloc_const_bitmap_t set, hwloc_membind_policy_t policy, int flags)
{
    ck_assert(topology != NULL && len == MIB);
    ck_assert(policy == HWLOC_MEMBIND_BIND && flags == HWLOC_MEMBIND_BYNODESET);
    bound_pages = addr;
    bound_nodes = hwloc_bitmap_to_ulong(set);
    return 0;
}

static void *place_near(int device)
{
    ck_assert(onc_driver_load());
    CU(cuInit(0));
    void *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    onc_place_near_gpu(device, pages, MIB);
    return pages;
}

START_TEST(prefers_the_node_of_the_gpu)
{
    void *pages = place_near(_i);
    ck_assert_ptr_eq(bound_pages, pages);
    ck_assert_uint_eq(bound_nodes, 1U << (_i / SOCKET_GPUS));
}
END_TEST

START_TEST(leaves_memory_alone_for_an_unknown_gpu)
{
    setenv("ONC_SIM_DEVICES", "1", 1);
    setenv("ONC_SIM_BUS_IDS", "0000:77:00.0", 1);
    place_near(0);
    place_near(1);
    ck_assert_ptr_null(bound_pages);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, pretend_two_sockets, NULL);
    tcase_add_loop_test(tests, prefers_the_node_of_the_gpu, 0, NODE_GPUS);
    tcase_add_test(tests, leaves_memory_alone_for_an_unknown_gpu);
}
