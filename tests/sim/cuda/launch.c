/* Modules and kernel launches. A function's handle is its module's plus its place in the list. */
#include "tests/sim/cuda/launch.h"

#include "tests/sim/cuda/kernels.h"
#include "tests/sim/cuda/memory.h"
#include "tests/sim/cuda/queue.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_GRID_ROWS = 65535,
    KNOWN_HOST_RANGES = 8,
    PREFETCH_STEPS = 4
};

struct launch {
    CUfunction function;
    const sim_kernel_t *kernel;
    sim_extent_t grid;
    unsigned threads;
    CUresult injected;
    bool misses_peers;
    char argument[];
};

typedef struct {
    uint64_t base, size;
} range_t;

static pthread_mutex_t kernel_lock = PTHREAD_MUTEX_INITIALIZER;
static jmp_buf kernel_end;
static struct running {
    const char *name;
    CUcontext context;
    uint32_t context_serial;
    CUresult result;
    uint64_t grid_threads;
    range_t host_ranges[KNOWN_HOST_RANGES];
    unsigned host_ranges_seen;
    bool misses_peers;
    /* Accesses to another GPU: that the running block has not fenced, that an earlier block never
     * did, and that have been fenced only within this GPU. */
    bool unfenced, left_unfenced, fenced_in_gpu;
} running;

__attribute__((noreturn)) static void end_kernel(CUresult error)
{
    running.result = error;
    longjmp(kernel_end, 1);
}

static void remember_host_range(uint64_t address)
{
    pthread_mutex_lock(&sim_lock);
    const region_t *region = sim_region_at(address);
    running.host_ranges[running.host_ranges_seen++ % KNOWN_HOST_RANGES] =
        (range_t){region->base, region->size};
    pthread_mutex_unlock(&sim_lock);
}

__attribute__((noinline)) static void *access_slowly(uint64_t address, uint64_t bytes)
{
    for (size_t i = 0; i < KNOWN_HOST_RANGES; i++) {
        const range_t known = running.host_ranges[i];
        if (address - known.base < known.size && address - known.base + bytes <= known.size) {
            return (void *)address;
        }
    }
    void *found = onc_sim_reach(running.context, address, bytes, running.name);
    if (!found) {
        end_kernel(CUDA_ERROR_ILLEGAL_ADDRESS);
    }
    if (!sim_in_window(address)) {
        remember_host_range(address);
    }
    return found;
}

void *sim_kernel_access(uint64_t address, uint64_t bytes, uint64_t alignment)
{
    if (address & (alignment - 1)) {
        onc_sim_say("misaligned address: %s touched %" PRIu64 " bytes at %#" PRIx64, running.name,
                    bytes, address);
        end_kernel(CUDA_ERROR_MISALIGNED_ADDRESS);
    }
    void *found = sim_reach_known(running.context_serial, address, bytes);
    /* Each thread strides by the whole grid, which the CPU's own prefetcher cannot follow. */
    __builtin_prefetch((void *)((uint64_t)found + PREFETCH_STEPS * running.grid_threads * bytes));
    found = found ? found : access_slowly(address, bytes);
    if (!sim_is_on_peer(address)) {
        return found;
    }
    static _Alignas(16) char nowhere[64];
    running.unfenced = true;
    return running.misses_peers ? nowhere : found;
}

void sim_kernel_fence_gpu(void)
{
    running.fenced_in_gpu |= running.unfenced;
    running.unfenced = false;
}

void sim_kernel_fence_system(void)
{
    running.unfenced = running.fenced_in_gpu = false;
}

void sim_kernel_end_block(void)
{
    running.left_unfenced |= running.unfenced;
    running.unfenced = false;
}

/* CUDA C++ Programming Guide, "Memory Fence Functions": __threadfence orders only within a GPU. */
void sim_kernel_signal(void)
{
    if (running.unfenced || running.left_unfenced || running.fenced_in_gpu) {
        onc_sim_abort(
            "%s signals after it has used another GPU's memory, without a fence of system "
            "scope that follows a fence in every block",
            running.name);
    }
}

/* Other kernels of the process may run meanwhile. */
void sim_kernel_pause(void)
{
    const struct running paused = running;
    jmp_buf end;
    memcpy(end, kernel_end, sizeof end);
    pthread_mutex_unlock(&kernel_lock);
    usleep(20);
    const bool cancelled = onc_sim_cancelled(paused.context);
    pthread_mutex_lock(&kernel_lock);
    running = paused;
    memcpy(kernel_end, end, sizeof end);
    if (cancelled) {
        end_kernel(CUDA_ERROR_CONTEXT_IS_DESTROYED);
    }
}

/* The test kernel of tests/mpi/support/hold.c. Other kernels run beside it. */
static CUresult hold(CUcontext context, const void *argument)
{
    uint64_t address;
    memcpy(&address, argument, sizeof address);
    _Atomic uint32_t *words = onc_sim_reach(context, address, 2 * sizeof *words, "hold");
    REQUIRE(words, CUDA_ERROR_ILLEGAL_ADDRESS);
    words[1] = 1;
    while (words[0] == 0 && !onc_sim_cancelled(context)) {
        usleep(500);
    }
    return CUDA_SUCCESS;
}

static CUresult run_kernel(CUcontext context, void *data)
{
    const launch_t *launch = data;
    TRY(launch->injected);
    if (!launch->kernel->run_grid) {
        return hold(context, launch->argument);
    }
    pthread_mutex_lock(&kernel_lock);
    running = (struct running){.name = launch->kernel->name,
                               .context = context,
                               .context_serial = context->serial,
                               .misses_peers = launch->misses_peers,
                               .grid_threads = (uint64_t)launch->grid.x * launch->threads};
    if (setjmp(kernel_end) == 0) {
        launch->kernel->run_grid(launch->grid, launch->threads, launch->argument);
    }
    const CUresult result = running.result;
    pthread_mutex_unlock(&kernel_lock);
    return result;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    REQUIRE_VALUE(image);
    TRY(sim_wait_exclusively(sim_current()));
    *module = sim_object_create(OBJECT_MODULE, 0);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(module, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(sim_object(module, OBJECT_MODULE)->context == sim_current(),
            CUDA_ERROR_INVALID_CONTEXT);
    TRY(sim_wait_for_context(sim_current()));
    sim_object_destroy(sim_object(module, OBJECT_MODULE));
    return CUDA_SUCCESS;
}

/* As with lazy loading: the call returns, but later work on any stream waits for all earlier. */
static void load_kernel(object_t *module, size_t kernel)
{
    const uint64_t bit = UINT64_C(1) << kernel % 64;
    const work_t load = {.stream.context = module->context, .whole_context = true, .barrier = true};
    if (!(module->loaded[kernel / 64] & bit) && sim_query(load) == CUDA_ERROR_NOT_READY) {
        sim_enqueue(load);
    }
    module->loaded[kernel / 64] |= bit;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(module, CUDA_ERROR_INVALID_HANDLE);
    object_t *object = sim_object(module, OBJECT_MODULE);
    for (size_t i = 0; sim_kernels[i].name; i++) {
        if (strcmp(sim_kernels[i].name, name) == 0) {
            load_kernel(object, i);
            *function = (CUfunction)((uintptr_t)module + i);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

/* The simulated NCCL is the only caller of these two, and its handle of a kernel is the name. */
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice device)
{
    (void)attribute, (void)value, (void)kernel, (void)device;
    return CUDA_SUCCESS;
}

ONC_EXPORT CUresult cuKernelGetName(const char **name, CUkernel kernel)
{
    *name = (const char *)kernel;
    return CUDA_SUCCESS;
}

ONC_EXPORT CUresult cuFuncGetName(const char **name, CUfunction function)
{
    *name = sim_kernels[(uintptr_t)function % (1 << HANDLE_SPARE_BITS)].name;
    return CUDA_SUCCESS;
}

CUresult sim_launch_describe(const CUDA_KERNEL_NODE_PARAMS *given, launch_t **launch)
{
    REQUIRE(given->func && sim_object(given->func, OBJECT_MODULE)->context == sim_current(),
            CUDA_ERROR_INVALID_HANDLE);
    REQUIRE_VALUE(given->gridDimX > 0 && given->gridDimX <= INT32_MAX && given->gridDimY > 0 &&
                  given->gridDimY <= MAX_GRID_ROWS);
    REQUIRE_VALUE(given->blockDimX > 0 && given->blockDimX <= sim_kernel_max_threads);
    REQUIRE(given->gridDimZ == 1 && given->blockDimY == 1 && given->blockDimZ == 1 &&
                given->sharedMemBytes == 0 && given->kernelParams && !given->extra,
            CUDA_ERROR_NOT_SUPPORTED);
    const sim_kernel_t *kernel = &sim_kernels[(uintptr_t)given->func % (1 << HANDLE_SPARE_BITS)];
    *launch = onc_sim_calloc(sizeof **launch + kernel->argument_bytes);
    **launch = (launch_t){given->func,      kernel,       {given->gridDimX, given->gridDimY},
                          given->blockDimX, CUDA_SUCCESS, false};
    memcpy((*launch)->argument, given->kernelParams[0], kernel->argument_bytes);
    return CUDA_SUCCESS;
}

launch_t *sim_launch_copy(const launch_t *launch)
{
    const size_t bytes = sizeof *launch + launch->kernel->argument_bytes;
    return memcpy(onc_sim_calloc(bytes), launch, bytes);
}

CUresult sim_launch_enqueue(const launch_t *launch, CUstream handle)
{
    stream_t stream;
    TRY(sim_stream(handle, sim_current(), &stream));
    REQUIRE(sim_object(launch->function, OBJECT_MODULE)->context == sim_current() &&
                stream.context == sim_current(),
            CUDA_ERROR_INVALID_HANDLE);
    launch_t *queued = sim_launch_copy(launch);
    queued->injected = onc_sim_fault("kernel", CUDA_ERROR_LAUNCH_FAILED);
    queued->misses_peers = onc_sim_fault("peerAccess", 1) != 0;
    sim_enqueue((work_t){.stream = stream,
                         .task = {run_kernel, free, queued},
                         .needs_processors = true,
                         .holds_processors = !launch->kernel->run_grid && launch->grid.x > 1});
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream handle, void **arguments, void **extra)
{
    ENTER(NEEDS_CONTEXT);
    const CUDA_KERNEL_NODE_PARAMS given = {function,  grid_x,  grid_y,  grid_z,
                                           block_x,   block_y, block_z, shared_bytes,
                                           arguments, extra,   NULL,    NULL};
    launch_t *launch = NULL;
    TRY(sim_launch_describe(&given, &launch));
    const CUresult result = sim_launch_enqueue(launch, handle);
    free(launch);
    return result;
}
