/* On a shared GPU, a rank that keeps arriving last takes over the launch. */
#include "tests/mpi/support/sums.h"

#include <unistd.h>

/* Only a rank that launches maps the others' buffers. */
static bool has_launched(void)
{
    return plugin_level("mapped_bytes") > 0;
}

static void late_rank_launches(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * KIB);
    for (int late = world_size - 1; late > 0; late--) {
        for (uint32_t call = 0; call < 10; call++) {
            sum_load(&sum, MPI_COMM_WORLD, call);
            MPI_Barrier(MPI_COMM_WORLD);
            if (world_rank == late)
                usleep(20000);
            sum_call(&sum, MPI_COMM_WORLD);
            sum_check(&sum);
        }
        if (world_rank == late)
            CHECK(has_launched(), "the late rank has not launched");
        /* Buffers that the others have freed would be unmapped before it looks. */
        MPI_Barrier(MPI_COMM_WORLD);
    }
    sum_free(&sum);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"late-rank-launches", late_rank_launches}};
    return test_main(argc, argv, cases, LENGTH(cases));
}
