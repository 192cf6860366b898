#include "runtime/cuda/pointer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A frame this far below its thread's stack top is on some other stack, such as a coroutine's. */
static const uintptr_t deepest_frame = (uintptr_t)8 << 20;

static uintptr_t heap_start = UINTPTR_MAX;

__attribute__((constructor)) static void find_heap(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (maps == NULL) {
        return;
    }
    char line[512];
    while (heap_start == UINTPTR_MAX && fgets(line, sizeof line, maps) != NULL) {
        if (strstr(line, " [heap]\n") != NULL) {
            heap_start = strtoul(line, NULL, 16);
        }
    }
    (void)fclose(maps);
}

static uintptr_t find_stack_top(void)
{
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t size = 1;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)bottom + size;
}

/* Open MPI asks about every buffer of every message, and most are on the heap or the stack. */
static bool plainly_host(uintptr_t address)
{
    static _Thread_local uintptr_t stack_top;
    if (address >= heap_start && address < (uintptr_t)sbrk(0)) {
        return true;
    }
    if (stack_top == 0) {
        stack_top = find_stack_top();
    }
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    return address >= frame && address < stack_top && stack_top - frame < deepest_frame;
}

static bool ask_driver(const void *address, onc_pointer_t *pointer)
{
    /* The driver writes booleans as one byte or as four, so they start out as zero. */
    unsigned type = 0;
    unsigned managed = 0;
    unsigned exportable = 0;
    unsigned long long buffer_id = 0;
    CUdeviceptr base = 0;
    *pointer = (onc_pointer_t){0};
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                        CU_POINTER_ATTRIBUTE_CONTEXT,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                        CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&type, &pointer->context, &pointer->device, &managed, &exportable, &buffer_id,
                      &base, &pointer->size};
    CUresult result = onc_cuda.cuPointerGetAttributes(sizeof attributes / sizeof *attributes,
                                                      attributes, values, (CUdeviceptr)address);
    pointer->managed = managed != 0;
    pointer->exportable = exportable != 0 && managed == 0 && pointer->context != NULL;
    pointer->buffer_id = buffer_id;
    pointer->base = base;
    return result == CUDA_SUCCESS && (type == CU_MEMORYTYPE_DEVICE || managed != 0);
}

bool onc_pointer_on_device(const void *address, onc_pointer_t *pointer)
{
    return onc_driver_started() && !plainly_host((uintptr_t)address) &&
           ask_driver(address, pointer);
}
