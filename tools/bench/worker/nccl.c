/* NCCL called directly, by the first rank on each GPU. */
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"

#include <nccl.h>

#define BENCH_NCCL_CALLS(X)                                                                        \
    X(ncclAllGather)                                                                               \
    X(ncclAllReduce)                                                                               \
    X(ncclBroadcast)                                                                               \
    X(ncclCommDestroy)                                                                             \
    X(ncclCommInitRank)                                                                            \
    X(ncclGetErrorString)                                                                          \
    X(ncclGetUniqueId)                                                                             \
    X(ncclGroupEnd)                                                                                \
    X(ncclGroupStart)                                                                              \
    X(ncclRecv)                                                                                    \
    X(ncclReduce)                                                                                  \
    X(ncclReduceScatter)                                                                           \
    X(ncclSend)

#define NCCL(name, ...) check(nccl.name(__VA_ARGS__), #name)

static struct {
    BENCH_NCCL_CALLS(FUNCTION_POINTER)
} nccl;

static ncclComm_t comm;
static int my_rank, members;

static void check(ncclResult_t result, const char *call)
{
    if (result != ncclSuccess)
        fail("%s failed: %s; NCCL_DEBUG=WARN shows why", call, nccl.ncclGetErrorString(result));
}

static void start(void)
{
    void *library = open_library("libnccl.so.2");
#define LOAD(name) nccl.name = find_symbol(library, #name);
    BENCH_NCCL_CALLS(LOAD)
#undef LOAD
    my_rank = job.rank / job.ranks_per_gpu;
    members = job.ranks / job.ranks_per_gpu;
    ncclUniqueId id = {0};
    if (job.rank == 0)
        NCCL(ncclGetUniqueId, &id);
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    starting_line();
    if (job.rank % job.ranks_per_gpu == 0)
        NCCL(ncclCommInitRank, &comm, members, id, my_rank);
}

void nccl_stop(void)
{
    if (comm)
        NCCL(ncclCommDestroy, comm);
}

static void exchange(shape_t shape, const float *input, float *output, size_t count)
{
    bool gather = shape == SHAPE_GATHER, scatter = shape == SHAPE_SCATTER;
    check(nccl.ncclGroupStart(), "ncclGroupStart");
    for (int peer = 0; peer < members; peer++) {
        size_t block = (size_t)peer * count;
        if ((!gather || peer == ROOT) && (!scatter || my_rank == ROOT))
            NCCL(ncclSend, input + (gather ? 0 : block), count, ncclFloat, peer, comm, gpu.stream);
        if ((!gather || my_rank == ROOT) && (!scatter || peer == ROOT))
            NCCL(ncclRecv, output + (scatter ? 0 : block), count, ncclFloat, peer, comm,
                 gpu.stream);
    }
    check(nccl.ncclGroupEnd(), "ncclGroupEnd");
}

static void run(entry_t *entry)
{
    if (!comm)
        return;
    void *input = entry->input.address, *output = entry->output.address;
    size_t count = entry->count;
    switch (entry->collective->shape) {
    case SHAPE_ALLREDUCE:
        NCCL(ncclAllReduce, input, output, count, ncclFloat, ncclSum, comm, gpu.stream);
        break;
    case SHAPE_BCAST:
        NCCL(ncclBroadcast, input, output, count, ncclFloat, ROOT, comm, gpu.stream);
        break;
    case SHAPE_REDUCE:
        NCCL(ncclReduce, input, output, count, ncclFloat, ncclSum, ROOT, comm, gpu.stream);
        break;
    case SHAPE_REDUCE_SCATTER:
        NCCL(ncclReduceScatter, input, output, count, ncclFloat, ncclSum, comm, gpu.stream);
        break;
    case SHAPE_ALLGATHER:
        NCCL(ncclAllGather, input, output, count, ncclFloat, comm, gpu.stream);
        break;
    default:
        exchange(entry->collective->shape, input, output, count);
    }
    CUDA(cuStreamSynchronize, gpu.stream);
}

static bool set_up(entry_t *entry)
{
    if (entry->collective->shape == SHAPE_SCAN || entry->collective->shape == SHAPE_EXSCAN)
        return false;
    if (!members)
        start();
    return true;
}

const method_t nccl_method = {
    .name = "nccl", .run = run, .set_up = set_up, .has_result = true, .rank_per_gpu = true};
