/* Which network a node is taken to have, from a folder that is laid out as the kernel's. */
#include "runtime/topology/network.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "/tmp/onc-network-XXXXXX";

static void set_up(void)
{
    ck_assert(mkdtemp(folder) != NULL && chdir(folder) == 0);
    unsetenv("NCCL_NET");
    unsetenv("NCCL_NET_PLUGIN");
    unsetenv("NCCL_IB_DISABLE");
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place)
{
    (void)facts, (void)type, (void)place;
    return remove(path);
}

static void tear_down(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH);
}

static void enter_new(const char *name)
{
    ck_assert(mkdir(name, 0700) == 0 && chdir(name) == 0);
}

static void write_line(const char *name, const char *line)
{
    FILE *file = fopen(name, "w");
    ck_assert(file != NULL && fprintf(file, "%s\n", line) > 0 && fclose(file) == 0);
}

static void add_card(const char *name, const char *state, const char *link_layer)
{
    enter_new(name);
    enter_new("ports");
    enter_new("1");
    write_line("state", state);
    write_line("link_layer", link_layer);
    ck_assert(chdir(folder) == 0);
}

START_TEST(needs_an_active_port_that_nccl_can_use)
{
    ck_assert(onc_nccl_has_only_sockets("/no/such/folder"));
    add_card("mlx5_0", "1: DOWN", "InfiniBand");
    add_card("efa_0", "4: ACTIVE", "Unknown");
    ck_assert(onc_nccl_has_only_sockets(folder));
    add_card("mlx5_1", "4: ACTIVE", _i == 0 ? "InfiniBand" : "Ethernet");
    ck_assert(!onc_nccl_has_only_sockets(folder));
}
END_TEST

START_TEST(goes_by_the_variables_of_nccl)
{
    add_card("mlx5_0", "4: ACTIVE", "InfiniBand");
    setenv("NCCL_IB_DISABLE", "0", true);
    ck_assert(!onc_nccl_has_only_sockets(folder));
    setenv("NCCL_IB_DISABLE", "1", true);
    setenv("NCCL_NET_PLUGIN", "none", true);
    ck_assert(onc_nccl_has_only_sockets(folder));
    setenv("NCCL_NET_PLUGIN", "ofi", true);
    ck_assert(!onc_nccl_has_only_sockets(folder));
    setenv("NCCL_NET", "socket", true);
    ck_assert(onc_nccl_has_only_sockets(folder));
}
END_TEST

START_TEST(any_active_port_or_nvlink_is_more_than_sockets)
{
    add_card("mlx5_0", "1: DOWN", "InfiniBand");
    ck_assert(onc_node_has_only_sockets(folder, "/no/such/folder"));
    ck_assert(!onc_node_has_only_sockets(folder, folder));
    add_card("efa_0", "4: ACTIVE", "Unknown");
    ck_assert(!onc_node_has_only_sockets(folder, "/no/such/folder"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, needs_an_active_port_that_nccl_can_use, 0, 2);
    tcase_add_test(tests, goes_by_the_variables_of_nccl);
    tcase_add_test(tests, any_active_port_or_nvlink_is_more_than_sockets);
}
