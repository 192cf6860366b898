#include "component/placement.h"
#include "runtime/topology/numa.h"
#include "tests/unit/two_sockets.h"
#include "tests/unit/unit.h"

#include <string.h>
#include <sys/param.h>

enum {
    MOST_RANKS = NODE_PROCESSORS / 2
};

/* `gpus` has the digit of each GPU of the node that the job may use. */
static onc_devices_t devices_of(const char *gpus)
{
    onc_devices_t devices = {.count = (int)strlen(gpus)};
    for (int i = 0; i < devices.count; i++) {
        sprintf(devices.list[i].uuid, "GPU-%c", 'a' + i);
        sprintf(devices.list[i].bus_id, "0000:%02x:00.0", FIRST_GPU_BUS + gpus[i] - '0');
    }
    return devices;
}

/* Per rank: bound to a core of socket 0 or 1, unbound (-), or not in need of a GPU (x). */
static void place(const char *gpus, const char *ranks, char *placed)
{
    onc_devices_t devices = devices_of(gpus);
    hwloc_cpuset_t cpusets[MOST_RANKS] = {NULL};
    int chosen[MOST_RANKS], count = (int)strlen(ranks);
    for (int i = 0; i < count; i++) {
        cpusets[i] = hwloc_bitmap_alloc();
        if (ranks[i] == '-') {
            hwloc_bitmap_fill(cpusets[i]);
        } else if (ranks[i] != 'x') {
            hwloc_bitmap_only(cpusets[i], 2 * i + ranks[i] - '0');
        }
    }
    ck_assert_ptr_nonnull(onc_topology());
    onc_place_ranks(onc_topology(), &devices, cpusets, count, chosen);
    for (int i = 0; i < count; i++) {
        placed[i] = *(chosen[i] == ONC_NO_DEVICE ? "x" : &gpus[chosen[i]]);
        hwloc_bitmap_free(cpusets[i]);
    }
    placed[count] = '\0';
}

static const struct {
    const char *gpus, *ranks, *placed;
} placements[] = {
    {"01234567", "00001111", "01234567"},
    {"01234567", "01010101", "04152637"},
    {"01234567", "11", "45"},
    {"01234567", "0101010101010101", "0415263704152637"},
    {"01234567", "0000011111", "0123045674"},
    {"01234567", "--------", "01234567"},
    {"01234567", "11111111", "45670123"}, /* an even spread outranks nearness */
    {"01234567", "----0000", "45670123"}, /* bound ranks pick first */
    {"01234567", "1x1x", "4x5x"},
    {"26", "1010", "6262"}, /* a cgroup hides the others */
    {"45", "000", "454"},
    {"89", "0101", "8989"}, /* hwloc knows neither */
    {"", "01", "xx"},
};

START_TEST(places_ranks)
{
    char placed[MOST_RANKS + 1];
    place(placements[_i].gpus, placements[_i].ranks, placed);
    ck_assert_str_eq(placed, placements[_i].placed);
}
END_TEST

static void check_split(int first_socket, int ranks)
{
    char sockets[MOST_RANKS + 1] = "", placed[MOST_RANKS + 1];
    memset(sockets, '1', ranks);
    memset(sockets, '0', first_socket);
    place("01234567", sockets, placed);
    int load[NODE_GPUS] = {0}, far = 0;
    for (int i = 0; i < ranks; i++) {
        load[placed[i] - '0']++;
        far += (placed[i] - '0') / SOCKET_GPUS != sockets[i] - '0';
    }
    int share = ranks / NODE_GPUS, spare = ranks % NODE_GPUS;
    for (int gpu = 0; gpu < NODE_GPUS; gpu++) {
        ck_assert_msg(load[gpu] == share || load[gpu] == share + 1, "%s: %s", sockets, placed);
    }
    int socket_holds = share * SOCKET_GPUS + MIN(spare, SOCKET_GPUS);
    int crowd = MAX(first_socket, ranks - first_socket);
    ck_assert_msg(far == MAX(crowd - socket_holds, 0), "%s: %s", sockets, placed);
}

START_TEST(spreads_evenly_with_the_fewest_far_ranks)
{
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++) {
        for (int first_socket = 0; first_socket <= ranks; first_socket++) {
            check_split(first_socket, ranks);
        }
    }
}
END_TEST

static const struct {
    const char *visible;
    bool is_a_choice;
} lists[] = {
    {NULL, false},   {"0,1,2", false},  {"GPU-a,GPU-b,GPU-c", false},
    {"", true},      {"0", true},       {"0,1", true},
    {"2,1,0", true}, {"0,1,2,3", true}, {"-1", true},
    {"GPU-b", true}, {"0,1,22", true},  {"MIG-a", true},
};

START_TEST(tells_a_choice_from_the_whole_list)
{
    onc_devices_t devices = devices_of("456");
    ck_assert_int_eq(onc_list_is_a_choice(lists[_i].visible, &devices), lists[_i].is_a_choice);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, pretend_two_sockets, NULL);
    ADD_FOR_EACH(tests, places_ranks, placements);
    tcase_add_test(tests, spreads_evenly_with_the_fewest_far_ranks);
    ADD_FOR_EACH(tests, tells_a_choice_from_the_whole_list, lists);
}
