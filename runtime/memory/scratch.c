#include "runtime/memory/scratch.h"

#include "runtime/kernels/arguments.h"
#include "runtime/observe/usage.h"
#include "runtime/util/limits.h"

enum {
    BEST_ALIGNMENT = 512
};

typedef struct {
    CUdeviceptr addresses[SCRATCH_COUNT];
} scratches_t;

uint64_t onc_scratch_share(int parts)
{
    uint64_t bytes = onc_limits.scratch_bytes / SCRATCH_COUNT / (uint64_t)parts;
    return bytes - bytes % (bytes >= BEST_ALIGNMENT ? BEST_ALIGNMENT : VECTOR_BYTES);
}

static void destroy_scratches(void *part, bool context_alive)
{
    scratches_t *scratches = part;
    for (int i = 0; i < SCRATCH_COUNT; i++) {
        if (scratches->addresses[i] != 0) {
            onc_usage.device_bytes -= onc_limits.scratch_bytes / SCRATCH_COUNT;
            (void)(context_alive && ONC_CUDA(cuMemFree, scratches->addresses[i]));
        }
    }
}

CUresult onc_scratch_get(onc_gpu_t *gpu, scratch_t which, uint64_t *address)
{
    static const onc_part_class_t class = {sizeof(scratches_t), NULL, destroy_scratches};
    scratches_t *scratches = NULL;
    CUresult result = onc_gpu_part(gpu, ONC_PART_SCRATCH, &class, (void **)&scratches);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    onc_lock(&gpu->lock);
    if (scratches->addresses[which] == 0) {
        CUdeviceptr allocated = 0;
        bool switched = onc_gpu_enter(gpu);
        result = ONC_CUDA(cuMemAlloc, &allocated, onc_limits.scratch_bytes / SCRATCH_COUNT);
        onc_gpu_leave(switched);
        if (result == CUDA_SUCCESS) {
            scratches->addresses[which] = allocated;
            onc_usage.device_bytes += onc_limits.scratch_bytes / SCRATCH_COUNT;
        }
    }
    *address = scratches->addresses[which];
    onc_unlock(&gpu->lock);
    return result;
}
