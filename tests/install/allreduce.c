/* The last step of every installation test: an Allreduce of device buffers, which must give the
 * right sums and must have run on the GPU. With --send, device buffers also go round a ring. */
#include <cuda.h>
#include <mpi.h>

#include <stdio.h>
#include <string.h>

enum {
    COUNT = 1 << 18
};

static int host[COUNT];

#define REQUIRE(condition) require((condition), #condition)

static void require(int holds, const char *condition)
{
    if (!holds) {
        fprintf(stderr, "allreduce: failed: %s\n", condition);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static int *device_ramp(int start)
{
    CUdeviceptr buffer;
    for (int i = 0; i < COUNT; i++) {
        host[i] = start + i;
    }
    REQUIRE(cuMemAlloc(&buffer, sizeof host) == CUDA_SUCCESS);
    REQUIRE(cuMemcpyHtoD(buffer, host, sizeof host) == CUDA_SUCCESS);
    REQUIRE(cuCtxSynchronize() == CUDA_SUCCESS);
    return (int *)buffer;
}

static void expect_ramp(const int *buffer, int start, int step)
{
    REQUIRE(cuMemcpyDtoH(host, (CUdeviceptr)buffer, sizeof host) == CUDA_SUCCESS);
    for (int i = 0; i < COUNT; i++) {
        REQUIRE(host[i] == start + i * step);
    }
}

/* Returns how many collectives the plug-in ran on the GPU meanwhile. */
static unsigned long long counted_allreduce(const int *input, int *output)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    int provided, index, count;
    unsigned long long calls = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    REQUIRE(MPI_T_pvar_get_index("coll_nccl_shared_calls", MPI_T_PVAR_CLASS_COUNTER, &index) ==
            MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_start(session, handle);
    MPI_Allreduce(input, output, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_T_pvar_read(session, handle, &calls);
    MPI_T_pvar_handle_free(session, &handle);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return calls;
}

int main(int argc, char **argv)
{
    int rank, size;
    CUdevice device;
    CUcontext context;
    char name[128];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    REQUIRE(cuInit(0) == CUDA_SUCCESS);
    REQUIRE(cuDeviceGet(&device, 0) == CUDA_SUCCESS);
    REQUIRE(cuDeviceGetName(name, sizeof name, device) == CUDA_SUCCESS);
    REQUIRE(cuDevicePrimaryCtxRetain(&context, device) == CUDA_SUCCESS);
    REQUIRE(cuCtxSetCurrent(context) == CUDA_SUCCESS);

    int *input = device_ramp(rank), *output = device_ramp(-1);
    REQUIRE(counted_allreduce(input, output) == 1);
    expect_ramp(output, size * (size - 1) / 2, size);

    if (argc > 1 && strcmp(argv[1], "--send") == 0) {
        int previous = (rank + size - 1) % size;
        MPI_Sendrecv(input, COUNT, MPI_INT, (rank + 1) % size, 0, output, COUNT, MPI_INT, previous,
                     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect_ramp(output, previous, 1);
    }
    if (rank == 0) {
        printf("Allreduce on %s with Open MPI %d.%d.%d: correct\n", name, OMPI_MAJOR_VERSION,
               OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
    }
    MPI_Finalize();
    return 0;
}
