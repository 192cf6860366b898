#include "runtime/shm/arena.h"

#include <sys/param.h>

/* Describes one block of the arena, at the index of its first unit. */
typedef struct {
    int units;
    int readers;
    const atomic_int *departures; /* once it is freed: counts the readers that have finished */
} arena_block_t;

typedef struct {
    char *start;
    CUdeviceptr device_address;
} flag_area_t;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_ARENA);
static arena_block_t blocks[ARENA_UNITS];
static bool used;
static int search_start; /* all blocks before this unit are in use */
static onc_gpu_t *area_owners[FLAG_AREAS];

static bool is_in_use(const arena_block_t *block)
{
    return block->units > 0 && block->departures == NULL;
}

/* The lowest that fits, so that the file's pages are reused. Returns -1 if none does. */
static int find_room(int wanted)
{
    while (search_start < ARENA_UNITS && is_in_use(&blocks[search_start])) {
        search_start += blocks[search_start].units;
    }
    int first = search_start;
    int unit = search_start;
    while (unit - first < wanted && unit < ARENA_UNITS) {
        arena_block_t *block = &blocks[unit];
        if (block->departures != NULL && *block->departures == block->readers) {
            *block = (arena_block_t){0};
        }
        unit += MAX(block->units, 1);
        first = block->units > 0 ? unit : first;
    }
    return unit - first == wanted ? first : -1;
}

int onc_arena_take(size_t bytes)
{
    int wanted = (int)MAX(1, MIN(howmany(bytes, ARENA_UNIT), ARENA_UNITS + 1));
    const peer_t *own = onc_segment_own();
    ONC_LOCKED(&lock);
    int first = own != NULL ? find_room(wanted) : -1;
    if (first < 0 ||
        !onc_segment_reserve(own->segment->arena[first], (size_t)wanted * ARENA_UNIT)) {
        return -1;
    }
    blocks[first].units = wanted;
    used = true;
    return first;
}

void onc_arena_give_back(int unit, const atomic_int *departures, int readers)
{
    ONC_LOCKED(&lock);
    INVARIANT(is_in_use(&blocks[unit]));
    blocks[unit] =
        (arena_block_t){departures != NULL ? blocks[unit].units : 0, readers, departures};
    search_start = MIN(search_start, unit);
}

/* Each context registers an area of its own, since a registration ends with its context. */
static CUresult create_flag_area(onc_gpu_t *gpu, void *part)
{
    int index = 0;
    onc_lock(&lock);
    while (index < FLAG_AREAS && area_owners[index] != NULL && area_owners[index] != gpu &&
           onc_gpu_alive(area_owners[index])) {
        index++;
    }
    if (index < FLAG_AREAS) {
        area_owners[index] = gpu;
    }
    onc_unlock(&lock);
    if (index == FLAG_AREAS) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    flag_area_t *area = part;
    uintptr_t areas = roundup((uintptr_t)onc_segment_own()->segment->flag_areas, FLAG_AREA_BYTES);
    char *start = (char *)areas + (size_t)index * FLAG_AREA_BYTES;
    if (!onc_segment_reserve(start, FLAG_AREA_BYTES)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    ONC_TRY(onc_host_map(start, FLAG_AREA_BYTES, &area->device_address));
    area->start = start;
    return CUDA_SUCCESS;
}

static void destroy_flag_area(void *part, bool context_alive)
{
    flag_area_t *area = part;
    if (context_alive && area->start != NULL) {
        ONC_CUDA(cuMemHostUnregister, area->start);
    }
}

CUresult onc_arena_flag(onc_gpu_t *gpu, int unit, uint32_t *offset, uint64_t *device_address)
{
    static const onc_part_class_t class = {sizeof(flag_area_t), create_flag_area,
                                           destroy_flag_area};
    flag_area_t *area = NULL;
    ONC_TRY(onc_gpu_part(gpu, ONC_PART_FLAGS, &class, (void **)&area));
    size_t within = (size_t)unit * sizeof(flag_t);
    *offset = (uint32_t)(area->start + within - (char *)onc_segment_own()->segment);
    *device_address = area->device_address + within;
    return CUDA_SUCCESS;
}

void arena_stop(void)
{
    /* A process that never took a block does not touch the table's pages. */
    if (used) {
        memset(blocks, 0, sizeof blocks);
    }
    memset(area_owners, 0, sizeof area_owners);
    search_start = 0;
    used = false;
}
