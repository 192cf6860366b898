#include "tests/mpi/support/own_nccl.h"

#include "tests/mpi/support/memory.h"

#include <dlfcn.h>
#include <nccl.h>

#define NCCL(name, ...)                                                                            \
    CHECK(((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__) == ncclSuccess, #name " faile"  \
                                                                                         "d")

static void *library;
static ncclComm_t comm;
static buffer_t buffer;
static ncclUniqueId id;
static bool has_id;

void own_nccl_load(void)
{
    library = dlopen(option_text("nccl", "libnccl.so.2"), RTLD_NOW);
    CHECK(library != NULL, "%s", dlerror());
}

void own_nccl_share_id(void)
{
    own_nccl_load();
    if (world_rank == 0)
        NCCL(ncclGetUniqueId, &id);
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    has_id = true;
}

static void start(void)
{
    if (!has_id)
        own_nccl_share_id();
    NCCL(ncclCommInitRank, &comm, world_size, id, world_rank);
    buffer = buffer_new(MEMORY_DEVICE, 4 * KIB);
}

void own_nccl_sum(void)
{
    if (comm == NULL)
        start();
    buffer_set_ramp(&buffer, 1, 2);
    NCCL(ncclAllReduce, buffer.data, buffer.data, buffer.bytes / 4, ncclUint32, ncclSum, comm,
         NULL);
    CU(cuCtxSynchronize());
    buffer_check_ramp(&buffer, (uint32_t)world_size, 2 * (uint32_t)world_size);
}

void own_nccl_stop(void)
{
    if (comm != NULL) {
        NCCL(ncclCommDestroy, comm);
        buffer_free(&buffer);
    }
    comm = NULL;
    has_id = false;
}
