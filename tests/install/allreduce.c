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

/* The even elements go in one way of packing a derived type, and the odd ones in another. */
static void send_back_in_halves(int *buffer, int to, int from)
{
    MPI_Datatype alternate;
    int *packed = device_ramp(0), position = 0;
    MPI_Type_vector(COUNT / 2, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    MPI_Sendrecv_replace(buffer, 1, alternate, to, 0, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Pack(buffer + 1, 1, alternate, packed, sizeof host, &position, MPI_COMM_WORLD);
    MPI_Sendrecv(packed, position, MPI_PACKED, to, 0, buffer + 1, 1, alternate, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&alternate);
}

#ifdef STREAM_ORDER
/* mpi.h declares these calls when it is found through pkg-config's flags. */
static void sum_in_stream_order(const int *input, int *output)
{
    CUstream cuda_stream;
    MPI_Info info;
    MPIX_Stream stream;
    MPI_Comm comm;
    REQUIRE(cuStreamCreate(&cuda_stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &cuda_stream, sizeof cuda_stream);
    MPIX_Stream_create(info, &stream);
    MPI_Info_free(&info);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm);
    MPIX_Allreduce_enqueue(input, output, COUNT, MPI_INT, MPI_SUM, comm);
    REQUIRE(cuStreamSynchronize(cuda_stream) == CUDA_SUCCESS);
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&stream);
}
#endif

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
#ifdef STREAM_ORDER
    output = device_ramp(-1);
    sum_in_stream_order(input, output);
    expect_ramp(output, size * (size - 1) / 2, size);
#endif

    if (argc > 1 && strcmp(argv[1], "--send") == 0) {
        int previous = (rank + size - 1) % size, next = (rank + 1) % size;
        MPI_Sendrecv(input, COUNT, MPI_INT, next, 0, output, COUNT, MPI_INT, previous, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect_ramp(output, previous, 1);
        send_back_in_halves(output, previous, next);
        expect_ramp(output, rank, 1);
    }
    if (rank == 0) {
        printf("Allreduce on %s with Open MPI %d.%d.%d: correct\n", name, OMPI_MAJOR_VERSION,
               OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);
    }
    MPI_Finalize();
    return 0;
}
