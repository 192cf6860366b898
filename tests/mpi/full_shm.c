/* /dev/shm fills up during a run. The runner gives the job a small one of its own. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/team.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int filler = -1;

static void fill(void)
{
    static const char page[4096];
    if (!getenv("TEST_OWN_SHM"))
        test_skip("this would fill the machine's /dev/shm");
    MPI_Barrier(world->reference);
    if (world_rank == 0) {
        filler = open("/dev/shm/filler", O_WRONLY | O_CREAT, 0600);
        unlink("/dev/shm/filler");
        while (write(filler, page, sizeof page) > 0) {
        }
        CHECK(errno == ENOSPC, "filling /dev/shm ended with error %d", errno);
    }
    MPI_Barrier(world->reference);
}

static void make_room(void)
{
    if (world_rank == 0)
        close(filler);
    MPI_Barrier(world->reference);
}

static void sum_on_new_communicator(const char *route)
{
    MPI_Comm comm = world_copy();
    sum_once(comm, MEMORY_DEVICE, AGREED_BYTES, route);
    MPI_Comm_free(&comm);
}

/* Needs --unprimed. */
static void before_the_first_call(void)
{
    fill();
    sum_on_new_communicator("staged");
    make_room();
    sum_on_new_communicator(expected_route());
}

/* The first few still find room in pages that are already there. */
static void before_more_communicators(void)
{
    MPI_Comm comms[24];
    fill();
    routes_t before = routes_now();
    for (int i = 0; i < LENGTH(comms); i++) {
        comms[i] = world_copy();
        sum_once(comms[i], MEMORY_DEVICE, 64 * KIB, NULL);
    }
    CHECK(routes_since(before).staged > 0, "no call was staged, so this showed nothing");
    for (int i = 0; i < LENGTH(comms); i++)
        MPI_Comm_free(&comms[i]);
    make_room();
}

static void before_more_buffers(void)
{
    sum_t sums[60];
    fill();
    routes_t before = routes_now();
    for (int i = 0; i < LENGTH(sums); i++) {
        sums[i] = sum_new(MEMORY_DEVICE, KIB);
        sum_run(&sums[i], MPI_COMM_WORLD, (uint32_t)i);
    }
    CHECK(routes_since(before).staged > 0, "no call was staged, so this showed nothing");
    for (int i = 0; i < LENGTH(sums); i++)
        sum_free(&sums[i]);
    make_room();
}

/* Needs report_dir and trace_dir in /dev/shm. The trace outgrows the room that it has taken. */
static void under_the_record_files(void)
{
    fill();
    for (int i = 0; i < 20000; i++) {
        int value = i;
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
        CHECK(value == i, "call %d gave %d", i, value);
    }
    make_room();
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"first-call", before_the_first_call},
                                        {"communicators", before_more_communicators},
                                        {"buffers", before_more_buffers},
                                        {"records", under_the_record_files}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
