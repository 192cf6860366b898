#include "runtime/kernels/module.h"

#include "runtime/cuda/hooks.h"
#include "runtime/cuda/idle.h"
#include "runtime/cuda/streams.h"
#include "runtime/kernels/arguments.h"
#include "runtime/util/help.h"

#include <sys/param.h>

ONC_EMBED(fat_binary, "kernels.fatbin");

static const char *const reduction_names[OPERATOR_COUNT][ELEMENT_COUNT] = {
#define NAME(op, element) [OPERATOR_##op][ELEMENT_##element] = "onc_reduce_" #op "_" #element,
    ONC_REDUCTIONS(NAME)
#undef NAME
};

size_t onc_element_extent(element_t element)
{
#define EXTENT(name, extent) extent,
    static const unsigned char extents[] = {ONC_ELEMENTS(EXTENT)};
#undef EXTENT
    return extents[element];
}

bool onc_element_has_gap(element_t element)
{
    return element == ELEMENT_i16_i32 || element == ELEMENT_i64_i32 || element == ELEMENT_f64_i32;
}

bool onc_reduction_has_kernel(reduction_t reduction)
{
    return reduction_names[reduction.op][reduction.element] != NULL;
}

/* CUDA loads a kernel when it is first asked for, and makes all later work wait for all earlier. */
static CUresult load_kernels(kernel_module_t *module)
{
    ONC_TRY(ONC_CUDA(cuModuleGetFunction, &module->copy, module->module, "onc_copy"));
    for (int op = 0; op < OPERATOR_COUNT; op++) {
        for (int element = 0; element < ELEMENT_COUNT; element++) {
            if (reduction_names[op][element] != NULL) {
                ONC_TRY(ONC_CUDA(cuModuleGetFunction, &module->reductions[op][element],
                                 module->module, reduction_names[op][element]));
            }
        }
    }
    return ONC_CUDA(cuModuleGetFunction, &module->transfer, module->module, "onc_transfer");
}

static CUresult create_module(onc_gpu_t *gpu, void *part)
{
    kernel_module_t *module = part;
    size_t counter_bytes = roundup(ONC_STREAM_COUNT * sizeof(uint32_t), CACHE_LINE);
    size_t bytes = counter_bytes + CLAIM_SLOTS * sizeof(claim_word_t);
    ONC_TRY(ONC_CUDA(cuModuleLoadData, &module->module, fat_binary));
    ONC_TRY(load_kernels(module));
    ONC_TRY(ONC_CUDA(cuMemAlloc, &module->block_counters, bytes));
    module->claims = module->block_counters + counter_bytes;
    return onc_gpu_fill(gpu, module->block_counters, NULL, bytes);
}

static void destroy_module(void *part, bool context_alive)
{
    kernel_module_t *module = part;
    if (context_alive && module->block_counters != 0) {
        ONC_CUDA(cuMemFree, module->block_counters);
    }
    if (context_alive && module->module != NULL) {
        ONC_CUDA(cuModuleUnload, module->module);
    }
}

bool onc_module_is_loaded(const onc_gpu_t *gpu)
{
    return kernel_module_of(gpu) != NULL;
}

CUresult onc_module_load(onc_gpu_t *gpu)
{
    static const onc_part_class_t class = {sizeof(kernel_module_t), create_module, destroy_module};
    if (onc_module_is_loaded(gpu)) {
        return CUDA_SUCCESS;
    }
    if (!onc_application.is_hooked) {
        return ONC_ERROR_NO_HOOKS;
    }
    ONC_KEEP_IDLE(gpu, ONC_FOR_SET_UP);
    return is_idle ? onc_gpu_make_part(gpu, ONC_PART_KERNELS, &class) : ONC_ERROR_BUSY;
}
