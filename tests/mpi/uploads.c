/* A small message from the host takes the slower copy, in rows, only where that avoids a switch of
 * the GPU between processes. --in-rows says that it must. It needs the simulated driver. */
#include "tests/mpi/support/memory.h"
#include "tests/sim/sim.h"

int main(int argc, char **argv)
{
    test_setup(argc, argv);
    MPI_Init(NULL, NULL);
    gpu_start();
    buffer_t sent = buffer_new(MEMORY_HOST, KIB), received = buffer_new(MEMORY_DEVICE, KIB);
    int other = 1 - world_rank;
    size_t copies = 0;
    /* In the first pass each rank learns which GPU the other uses. */
    for (int pass = 0; pass < 2; pass++) {
        buffer_set_ramp(&sent, pass + world_rank, 1);
        MPI_Barrier(MPI_COMM_WORLD);
        size_t before = sim_control()->calls("cuMemcpy2DAsync");
        MPI_Sendrecv(sent.data, KIB, MPI_BYTE, other, 0, received.data, KIB, MPI_BYTE, other, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        copies = sim_control()->calls("cuMemcpy2DAsync") - before;
        buffer_check_ramp(&received, pass + other, 1);
    }
    CHECK((copies > 0) == option_number("in-rows", 0), "it made %zu copies in rows", copies);
    buffer_free(&sent);
    buffer_free(&received);
    return MPI_Finalize();
}
