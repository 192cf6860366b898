/* Pool and virtual memory that was made to be shared is mapped, on two ranks; give --shareable.
 * --unmapped: results must be right although it cannot be. */
#include "tests/mpi/support/sums.h"

#include <glob.h>
#include <unistd.h>

static const memory_t kinds[] = {MEMORY_POOL, MEMORY_VIRTUAL};

static void swap(sum_t *pair, MPI_Comm comm, uint32_t salt)
{
    int other = 1 - world_rank;
    buffer_set_ramp(&pair->send, salt + (uint32_t)world_rank, 1);
    MPI_Sendrecv(pair->send.data, pair->count, MPI_UINT32_T, other, 0, pair->receive.data,
                 pair->count, MPI_UINT32_T, other, 0, comm, MPI_STATUS_IGNORE);
    buffer_check_ramp(&pair->receive, salt + (uint32_t)other, 1);
}

static size_t mapped_by_either(void)
{
    uint64_t bytes = plugin_level("mapped_bytes");
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return bytes;
}

/*
 * New buffers get the addresses of freed ones. The first uses go through scratch, which
 * is mapped.
 */
static void follow_lives(void (*use)(sum_t *pair, MPI_Comm comm, uint32_t salt))
{
    for (uint32_t life = 0; life < 6; life++) {
        test_note("life %u, in %s memory", life, memory_name(kinds[life / 3]));
        sum_t pair = sum_new(kinds[life / 3], 2 * MIB);
        use(&pair, MPI_COMM_WORLD, life);
        size_t before = mapped_by_either();
        for (uint32_t i = 1; i < 6; i++)
            use(&pair, MPI_COMM_WORLD, 10 * i + life);
        bool grew = mapped_by_either() >= before + 4 * MIB;
        CHECK(grew != option_number("unmapped", 0), "the buffers were%s mapped",
              grew ? "" : " not");
        sum_free(&pair);
        CU(cuCtxSynchronize());
        for (int i = 0; mapped_by_either() > before; i++) {
            CHECK(i < 1000, "freed memory is still mapped after 10 s");
            usleep(10000);
        }
    }
}

static void in_messages(void)
{
    follow_lives(swap);
}

static void in_collectives(void)
{
    follow_lives(sum_run);
}

static size_t open_files(void)
{
    glob_t files = {0};
    glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &files);
    size_t count = files.gl_pathc;
    globfree(&files);
    return count;
}

/* There are more than may each have a file, and they are replaced without a pause. */
static void many_buffers(void)
{
    static sum_t pairs[150];
    size_t before = open_files();
    for (uint32_t step = 0; step < 2 * LENGTH(pairs); step++) {
        sum_t *pair = &pairs[step % LENGTH(pairs)];
        sum_free(pair);
        *pair = sum_new(MEMORY_POOL, 16 * KIB);
        for (uint32_t i = 0; i < 4; i++)
            swap(pair, MPI_COMM_WORLD, step + i);
    }
    for (int i = 0; i < LENGTH(pairs); i++)
        sum_free(&pairs[i]);
    CU(cuCtxSynchronize());
    for (int i = 0; open_files() > before + 20; i++) {
        CHECK(i < 1000, "%zu more files are open after 10 s", open_files() - before);
        usleep(10000);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"messages", in_messages}, {"collectives", in_collectives}, {"many", many_buffers}};
    return test_main(argc, argv, cases, LENGTH(cases));
}
