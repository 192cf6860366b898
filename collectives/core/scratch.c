#include "collectives/core/scratch.h"

#include "collectives/core/settings.h"
#include "collectives/core/usage.h"
#include "collectives/kernels/arguments.h"

enum {
    BEST_ALIGNMENT = 512
};

typedef struct {
    CUdeviceptr addresses[SCRATCH_COUNT];
} scratches_t;

uint64_t scratch_share(int parts)
{
    uint64_t bytes = settings.scratch_size / SCRATCH_COUNT / (uint64_t)parts;
    return bytes - bytes % (bytes >= BEST_ALIGNMENT ? BEST_ALIGNMENT : VECTOR_BYTES);
}

static void destroy_scratches(void *part, bool context_alive)
{
    scratches_t *scratches = part;
    for (int i = 0; i < SCRATCH_COUNT; i++) {
        if (scratches->addresses[i] != 0) {
            usage.device_bytes -= settings.scratch_size / SCRATCH_COUNT;
            (void)(context_alive && onc_cuda.cuMemFree(scratches->addresses[i]));
        }
    }
}

CUresult scratch_get(onc_gpu_t *gpu, scratch_t which, uint64_t *address)
{
    static const onc_part_class_t class = {sizeof(scratches_t), NULL, destroy_scratches};
    scratches_t *scratches = NULL;
    CUresult result = onc_gpu_part(gpu, ONC_PART_SCRATCH, &class, (void **)&scratches);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    pthread_mutex_lock(&gpu->lock);
    if (scratches->addresses[which] == 0) {
        CUdeviceptr allocated = 0;
        bool switched = onc_gpu_enter(gpu);
        result = onc_cuda.cuMemAlloc(&allocated, settings.scratch_size / SCRATCH_COUNT);
        onc_gpu_leave(switched);
        if (result == CUDA_SUCCESS) {
            scratches->addresses[which] = allocated;
            usage.device_bytes += settings.scratch_size / SCRATCH_COUNT;
        }
    }
    *address = scratches->addresses[which];
    pthread_mutex_unlock(&gpu->lock);
    return result;
}
