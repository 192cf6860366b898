#include "tools/bench/worker/gpu.h"

#include "tools/bench/worker/job.h"
#include "tools/bench/worker/kernels.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

driver_t driver;
gpu_t gpu;

extern const unsigned long long kernel_image[];
static CUmodule module;

void gpu_check(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    const char *name = NULL;
    driver.cuGetErrorName(result, &name);
    fail("%s failed with %s (%d)", call, name ? name : "an unknown error", result);
}

void *open_library(const char *name)
{
    void *library = dlopen(name, RTLD_NOW);
    if (!library)
        fail("%s; install it or add its folder to LD_LIBRARY_PATH", dlerror());
    return library;
}

void *find_symbol(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        fail("%s; a newer version is needed", dlerror());
    return symbol;
}

void gpu_discover(void)
{
    void *library = open_library("libcuda.so.1");
#define LOAD(name) driver.name = find_symbol(library, SYMBOL_NAME(name));
    BENCH_DRIVER_CALLS(LOAD)
#undef LOAD
    CUDA(cuInit, 0);
    CUDA(cuDeviceGetCount, &gpu.count);
    CUDA(cuDeviceGet, &gpu.device, 0);
    CUDA(cuDeviceGetName, gpu.name, sizeof gpu.name, gpu.device);
    gpu.simulated = strcmp(gpu.name, "Simulated GPU") == 0;
}

/* NCCL refuses two ranks on one GPU unless it believes them to be on different hosts. */
static void pose_as_host(int slot)
{
    char host[HOST_NAME_MAX + 1] = "", id[sizeof host + 16];
    gethostname(host, sizeof host - 1);
    snprintf(id, sizeof id, "%s-%d", host, slot);
    setenv("NCCL_HOSTID", id, true);
    if (job.node_ranks == job.ranks) {
        setenv("NCCL_SOCKET_IFNAME", "lo", true);
        setenv("NCCL_IB_DISABLE", "1", true);
    }
}

static int ordinal_of(int node_rank)
{
    return node_rank / job.ranks_per_gpu % gpu.count;
}

void gpu_start(void)
{
    gpu_discover();
    if (job.node_ranks > gpu.count * job.ranks_per_gpu)
        pose_as_host(job.node_rank / job.ranks_per_gpu);
    for (int other = 0; other < job.node_ranks; other++)
        gpu.tenants += ordinal_of(other) == ordinal_of(job.node_rank);

    CUcontext context;
    CUDA(cuDeviceGet, &gpu.device, ordinal_of(job.node_rank));
    CUDA(cuDevicePrimaryCtxRetain, &context, gpu.device);
    CUDA(cuCtxSetCurrent, context);
    CUDA(cuDeviceGetAttribute, &gpu.multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
         gpu.device);
    CUDA(cuStreamCreate, &gpu.stream, CU_STREAM_NON_BLOCKING);
    if (!gpu.simulated)
        CUDA(cuModuleLoadData, &module, kernel_image);
}

CUfunction gpu_kernel(const char *name)
{
    CUfunction kernel;
    CUDA(cuModuleGetFunction, &kernel, module, name);
    return kernel;
}

void gpu_launch(CUfunction kernel, size_t blocks, CUstream stream, void **arguments)
{
    CUDA(cuLaunchKernel, kernel, (unsigned)blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream, arguments,
         NULL);
}

void gpu_run(CUfunction kernel, size_t items, void **arguments)
{
    size_t blocks = MIN(items / BLOCK_THREADS + 1, (size_t)gpu.multiprocessors * 32);
    gpu_launch(kernel, blocks, NULL, arguments);
    CUDA(cuStreamSynchronize, NULL);
}

static void CUDA_CB sleep_in_stream(void *microseconds)
{
    usleep((useconds_t)(uintptr_t)microseconds);
}

void gpu_keep_busy(CUstream stream, unsigned microseconds, size_t blocks)
{
    static CUfunction kernel;
    uint64_t nanoseconds = UINT64_C(1000) * microseconds;
    if (gpu.simulated) {
        CUDA(cuLaunchHostFunc, stream, sleep_in_stream, (void *)(uintptr_t)microseconds);
    } else {
        kernel = kernel ? kernel : gpu_kernel("spin");
        gpu_launch(kernel, blocks, stream, (void *[]){&nanoseconds});
    }
}

void gpu_settle(void)
{
    if (gpu.stream && !getenv("OMPI_NCCL_BENCH_STREAM_SYNC"))
        gpu_check(driver.cuCtxSynchronize(), "cuCtxSynchronize");
}

void gpu_copy(void *to, const void *from, size_t bytes)
{
    if (!bytes)
        return;
    CUDA(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, NULL);
    CUDA(cuStreamSynchronize, NULL);
}
