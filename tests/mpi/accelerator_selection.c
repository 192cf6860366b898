/* accelerator_cuda_select_device, with one character per rank in each option.
 * --sockets=01-: on a synthetic node, bind to socket 0 or 1, or stay unbound.
 * --gpus=04: the GPU, in bus order, that the rank must end up with.
 * --visible=N: how many GPUs each rank must see (1 unless given).
 * --early: start CUDA before MPI_Init. */
#include "tests/mpi/support/test.h"
#include "tests/unit/two_sockets.h"

#include <sched.h>
#include <string.h>

/* Unbound means one processor of each socket, which covers the same part of the node. */
static void bind_to(char socket)
{
    cpu_set_t allowed, wanted;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&wanted);
    for (int parity = 0; parity < 2; parity++) {
        int cpu = parity;
        while (cpu < NODE_PROCESSORS && !CPU_ISSET(cpu, &allowed)) {
            cpu += 2;
        }
        if (cpu >= NODE_PROCESSORS) {
            test_skip("needs an even and an odd processor");
        }
        if (socket == '-' || socket == '0' + parity) {
            CPU_SET(cpu, &wanted);
        }
    }
    CHECK(sched_setaffinity(0, sizeof wanted, &wanted) == 0, "cannot bind");
}

int main(int argc, char **argv)
{
    test_setup(argc, argv);
    const char *sockets = option_text("sockets", NULL), *gpus = option_text("gpus", NULL);
    if (sockets != NULL) {
        pretend_two_sockets();
        bind_to(sockets[world_rank]);
    }
    bool early = option_number("early", 0);
    if (early) {
        gpu_start();
    }
    MPI_Init(NULL, NULL);
    int visible, bus;
    CHECK(early || cuDeviceGetCount(&visible) == CUDA_ERROR_NOT_INITIALIZED, "MPI started CUDA");
    gpu_start();
    CU(cuDeviceGetCount(&visible));
    CHECK(visible == option_number("visible", 1), "%d GPUs are visible", visible);
    if (gpus != NULL) {
        char bus_id[32];
        CU(cuDeviceGetPCIBusId(bus_id, sizeof bus_id, 0));
        bus = (int)strtol(strchr(bus_id, ':') + 1, NULL, 16);
        CHECK(bus == FIRST_GPU_BUS + gpus[world_rank] - '0', "the GPU is at %s", bus_id);
    }
    return MPI_Finalize();
}
