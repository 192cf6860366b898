#include "collectives/shared/arena.h"

#include <sys/param.h>

/* Kept at the first unit of each stretch in use. */
typedef struct {
    int units;
    int readers;
    const atomic_int *departures; /* set once it has been given back */
} stretch_t;

typedef struct {
    char *start;
    CUdeviceptr device_address;
} flag_area_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static stretch_t stretches[ARENA_UNITS];
static onc_gpu_t *area_owners[FLAG_AREAS];

int arena_take(size_t bytes)
{
    int wanted = (int)MIN(howmany(bytes, ARENA_UNIT), ARENA_UNITS + 1);
    int first = 0;
    int unit = 0;
    pthread_mutex_lock(&lock);
    while (unit - first < wanted && unit < ARENA_UNITS) {
        stretch_t *stretch = &stretches[unit];
        if (stretch->departures != NULL && *stretch->departures == stretch->readers) {
            *stretch = (stretch_t){0};
        }
        unit += MAX(stretch->units, 1);
        first = stretch->units > 0 ? unit : first;
    }
    bool found = unit - first == wanted;
    if (found) {
        stretches[first].units = wanted;
    }
    pthread_mutex_unlock(&lock);
    return found ? first : -1;
}

void arena_give_back(int unit, const atomic_int *departures, int readers)
{
    pthread_mutex_lock(&lock);
    stretches[unit] =
        (stretch_t){departures != NULL ? stretches[unit].units : 0, readers, departures};
    pthread_mutex_unlock(&lock);
}

/* Each context registers an area of its own, since a registration ends with its context. */
static CUresult create_flag_area(onc_gpu_t *gpu, void *part)
{
    int index = 0;
    pthread_mutex_lock(&lock);
    while (index < FLAG_AREAS && area_owners[index] != NULL && area_owners[index] != gpu &&
           onc_gpu_alive(area_owners[index])) {
        index++;
    }
    if (index < FLAG_AREAS) {
        area_owners[index] = gpu;
    }
    pthread_mutex_unlock(&lock);
    if (index == FLAG_AREAS) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    flag_area_t *area = part;
    uintptr_t areas = roundup((uintptr_t)segment_own()->segment->flag_areas, FLAG_AREA_BYTES);
    char *start = (char *)areas + (size_t)index * FLAG_AREA_BYTES;
    CUresult result =
        onc_cuda.cuMemHostRegister(start, FLAG_AREA_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    area->start = start;
    return onc_cuda.cuMemHostGetDevicePointer(&area->device_address, start, 0);
}

static void destroy_flag_area(void *part, bool context_alive)
{
    flag_area_t *area = part;
    if (context_alive && area->start != NULL) {
        onc_cuda.cuMemHostUnregister(area->start);
    }
}

CUresult arena_flag(onc_gpu_t *gpu, int unit, uint32_t *offset, uint64_t *device_address)
{
    static const onc_part_class_t class = {sizeof(flag_area_t), create_flag_area,
                                           destroy_flag_area};
    flag_area_t *area = NULL;
    CUresult result = onc_gpu_part(gpu, ONC_PART_FLAGS, &class, (void **)&area);
    if (result == CUDA_SUCCESS) {
        size_t within = (size_t)unit * sizeof(flag_t);
        *offset = (uint32_t)(area->start + within - (char *)segment_own()->segment);
        *device_address = area->device_address + within;
    }
    return result;
}

void arena_stop(void)
{
    if (area_owners[0] != NULL) {
        memset(stretches, 0, sizeof stretches);
        memset(area_owners, 0, sizeof area_owners);
    }
}
