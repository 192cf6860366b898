#include "collectives/kernels/module.h"

#include "common/help.h"

ONC_EMBED(fat_binary, "kernels.fatbin");

typedef struct {
    CUmodule module;
    CUdeviceptr block_counters;
    _Atomic CUfunction copy, pack, reductions[OPERATOR_COUNT][ELEMENT_COUNT];
} module_t;

static const char *const reduction_names[OPERATOR_COUNT][ELEMENT_COUNT] = {
#define NAME(op, element) [OPERATOR_##op][ELEMENT_##element] = "onc_reduce_" #op "_" #element,
    ONC_REDUCTIONS(NAME)
#undef NAME
};

size_t element_extent(element_t element)
{
#define EXTENT(name, extent) extent,
    static const unsigned char extents[] = {ONC_ELEMENTS(EXTENT)};
#undef EXTENT
    return extents[element];
}

bool element_has_gap(element_t element)
{
    return element == ELEMENT_i16_i32 || element == ELEMENT_i64_i32 || element == ELEMENT_f64_i32;
}

bool reduction_has_kernel(reduction_t reduction)
{
    return reduction_names[reduction.op][reduction.element] != NULL;
}

static CUresult create_module(onc_gpu_t *gpu, void *part)
{
    module_t *module = part;
    size_t bytes = (ONC_STREAM_COUNT + 1) * sizeof(uint32_t);
    CUstream stream = gpu->streams[ONC_STREAM_KERNELS];
    CUresult result = onc_cuda.cuModuleLoadData(&module->module, fat_binary);
    if (result == CUDA_SUCCESS) {
        result = onc_cuda.cuMemAlloc(&module->block_counters, bytes);
    }
    if (result == CUDA_SUCCESS) {
        result = onc_cuda.cuMemsetD8Async(module->block_counters, 0, bytes, stream);
    }
    return result == CUDA_SUCCESS ? onc_cuda.cuStreamSynchronize(stream) : result;
}

static void destroy_module(void *part, bool context_alive)
{
    module_t *module = part;
    if (context_alive && module->block_counters != 0) {
        onc_cuda.cuMemFree(module->block_counters);
    }
    if (context_alive && module->module != NULL) {
        onc_cuda.cuModuleUnload(module->module);
    }
}

static CUresult load_module(onc_gpu_t *gpu, module_t **module)
{
    static const onc_part_class_t class = {sizeof(module_t), create_module, destroy_module};
    return onc_gpu_part(gpu, ONC_PART_KERNELS, &class, (void **)module);
}

static CUresult find_kernel(const module_t *module, _Atomic CUfunction *known, const char *name,
                            CUfunction *kernel)
{
    *kernel = *known;
    if (*kernel != NULL) {
        return CUDA_SUCCESS;
    }
    CUresult result = onc_cuda.cuModuleGetFunction(kernel, module->module, name);
    *known = result == CUDA_SUCCESS ? *kernel : NULL;
    return result;
}

CUresult module_batch_kernel(onc_gpu_t *gpu, const reduction_t *reduction, CUfunction *kernel)
{
    module_t *module = NULL;
    CUresult result = load_module(gpu, &module);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (reduction == NULL) {
        return find_kernel(module, &module->copy, "onc_copy", kernel);
    }
    return find_kernel(module, &module->reductions[reduction->op][reduction->element],
                       reduction_names[reduction->op][reduction->element], kernel);
}

CUresult module_pack_kernel(onc_gpu_t *gpu, CUfunction *kernel)
{
    module_t *module = NULL;
    CUresult result = load_module(gpu, &module);
    return result == CUDA_SUCCESS ? find_kernel(module, &module->pack, "onc_pack", kernel) : result;
}

uint64_t module_block_counter(const onc_gpu_t *gpu, onc_stream_t stream)
{
    const module_t *module = gpu->parts[ONC_PART_KERNELS];
    return module->block_counters + stream * sizeof(uint32_t);
}

uint64_t module_spare_word(const onc_gpu_t *gpu)
{
    return module_block_counter(gpu, ONC_STREAM_COUNT);
}
