/* The address space: a sorted table of regions, and the window's mappings. */
#include "tests/sim/cuda/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_REGIONS = 1 << 16,
    UNBACKED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
};

uint64_t sim_window;
uint64_t *sim_page_table;

static region_t *regions[MAX_REGIONS + 1]; /* ends with NULL */
static size_t region_count;
static uint64_t last_buffer_id;

static void *map_or_abort(uint64_t address, size_t bytes, int protection, int flags, int descriptor)
{
    void *mapped = mmap((void *)address, bytes, protection, flags, descriptor, 0);
    if (mapped == MAP_FAILED) {
        onc_sim_abort("cannot map %zu bytes of address space: %m", bytes);
    }
    return mapped;
}

void sim_window_create(void)
{
    const void *both = map_or_abort(0, 2 * WINDOW_BYTES + PAGE_BYTES, PROT_NONE, UNBACKED, -1);
    sim_window = roundup((uint64_t)both, PAGE_BYTES);
    sim_page_table = map_or_abort(0, WINDOW_BYTES / PAGE_BYTES * sizeof *sim_page_table,
                                  PROT_READ | PROT_WRITE, UNBACKED, -1);
}

bool sim_in_window(uint64_t address)
{
    return address - sim_window < WINDOW_BYTES;
}

/* Of the first region that ends after the address. */
static size_t index_of(uint64_t address)
{
    size_t low = 0, high = region_count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (regions[middle]->base + regions[middle]->size <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

region_t *sim_region_at(uint64_t address)
{
    region_t *region = regions[index_of(address)];
    return region && region->base <= address ? region : NULL;
}

region_t *sim_region_after(const region_t *region)
{
    return regions[region ? index_of(region->base) + 1 : 0];
}

/* Leaves a page between regions, so that an overrun never lands in a neighbour. */
static uint64_t lowest_free(uint64_t size, uint64_t alignment)
{
    uint64_t base = roundup(sim_window + PAGE_BYTES, alignment);
    for (region_t **next = &regions[index_of(sim_window)];
         *next && (*next)->base < base + size + PAGE_BYTES; next++) {
        base = roundup((*next)->base + (*next)->size + PAGE_BYTES, alignment);
    }
    return size < WINDOW_BYTES && sim_in_window(base + size) ? base : 0;
}

static void count_region(const region_t *region, int sign)
{
    static const sim_counter_t counters[] = {
        [REGION_DEVICE] = SIM_DEVICE_BYTES,   [REGION_POOL] = SIM_DEVICE_BYTES,
        [REGION_IMPORTED] = SIM_MAPPED_BYTES, [REGION_MANAGED] = SIM_DEVICE_BYTES,
        [REGION_PINNED] = SIM_PINNED_BYTES,   [REGION_REGISTERED] = SIM_PINNED_BYTES,
    };
    if (region->kind != REGION_RESERVED) {
        onc_sim_count(counters[region->kind], sign * (int64_t)region->size);
    }
    if (region->kind == REGION_IMPORTED) {
        onc_sim_count(SIM_LIVE_MAPPINGS, sign);
    }
}

region_t *sim_region_create(region_t wanted, size_t alignment)
{
    if (wanted.base == 0) {
        wanted.base = lowest_free(wanted.size, alignment);
    }
    region_t **place = &regions[index_of(wanted.base)];
    if (wanted.base == 0 || region_count == MAX_REGIONS ||
        (*place && (*place)->base < wanted.base + wanted.size)) {
        return NULL;
    }
    memmove(place + 1, place, (size_t)(&regions[region_count++] - place) * sizeof *place);
    *place = onc_sim_calloc(sizeof wanted);
    **place = wanted;
    (*place)->buffer_id = ++last_buffer_id;
    count_region(*place, 1);
    return *place;
}

void sim_region_destroy(region_t *region)
{
    while (region->mappings) {
        sim_unmap(region, region->mappings);
    }
    if (region->kind == REGION_MANAGED || region->kind == REGION_PINNED) {
        munmap((void *)region->base, region->size);
    }
    count_region(region, -1);
    region_t **place = &regions[index_of(region->base)];
    memmove(place, place + 1, (size_t)(&regions[region_count--] - place) * sizeof *place);
    free(region);
}

void sim_regions_destroy(CUcontext context)
{
    for (size_t i = region_count; i-- > 0;) {
        if (regions[i]->context == context) {
            sim_region_destroy(regions[i]);
        }
    }
}

mapping_t *sim_map(region_t *region, uint64_t base, uint64_t size, storage_t *storage)
{
    map_or_abort(base + WINDOW_BYTES, roundup(size, PAGE_BYTES), PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_FIXED, storage->descriptor);
    mapping_t *mapping = onc_sim_calloc(sizeof *mapping);
    *mapping = (mapping_t){region->mappings, base, size, ++last_buffer_id, storage, 0};
    region->mappings = mapping;
    return mapping;
}

static uint64_t *page_entry(uint64_t address)
{
    return &sim_page_table[(address - sim_window) / PAGE_BYTES];
}

void sim_unmap(region_t *region, mapping_t *mapping)
{
    for (uint64_t offset = 0; offset < mapping->size; offset += PAGE_BYTES) {
        __atomic_store_n(page_entry(mapping->base + offset), 0, __ATOMIC_RELAXED);
    }
    map_or_abort(mapping->base + WINDOW_BYTES, roundup(mapping->size, PAGE_BYTES), PROT_NONE,
                 UNBACKED | MAP_FIXED, -1);
    sim_storage_release(mapping->storage);
    mapping_t **link = &region->mappings;
    while (*link != mapping) {
        link = &(*link)->next;
    }
    *link = mapping->next;
    free(mapping);
}

mapping_t *sim_mapping_at(const region_t *region, uint64_t address)
{
    mapping_t *mapping = region ? region->mappings : NULL;
    while (mapping && address - mapping->base >= mapping->size) {
        mapping = mapping->next;
    }
    return mapping;
}

bool sim_accessible(CUcontext context, uint64_t address, size_t bytes)
{
    const region_t *region = sim_region_at(address);
    if (!region || bytes > region->base + region->size - address) {
        return false;
    }
    if (region->context) {
        return !context || region->portable || region->context == context;
    }
    const uint32_t wanted = context ? 1U << context->device : UINT32_MAX;
    for (const uint64_t end = address + bytes; address < end;) {
        const mapping_t *mapping = sim_mapping_at(region, address);
        if (!mapping || !(mapping->devices_with_access & wanted)) {
            return false;
        }
        address = mapping->base + mapping->size;
    }
    return true;
}

static void prepare_pages(CUcontext context, uint64_t address, size_t bytes)
{
    const region_t *region = sim_region_at(address);
    for (uint64_t page = address - address % PAGE_BYTES; page < address + bytes;
         page += PAGE_BYTES) {
        const mapping_t *mapping = sim_mapping_at(region, page);
        const uint64_t offset = page - mapping->base;
        sim_storage_touch(mapping->storage, offset / PAGE_BYTES, (void *)(page + WINDOW_BYTES));
        if (context) {
            const bool on_peer = mapping->storage->card != sim_physical_device(context->device);
            const uint64_t legal =
                MIN(PAGE_BYTES, mapping->size - offset) | (on_peer ? ON_PEER : 0);
            __atomic_store_n(page_entry(page), (uint64_t)context->serial << 32 | legal,
                             __ATOMIC_RELEASE);
        }
    }
}

static void report_illegal(uint64_t address, size_t bytes, const char *who)
{
    const size_t index = index_of(address);
    const region_t *near = sim_region_at(address);
    if (!near && index > 0 && sim_in_window(address)) {
        near = regions[index - 1];
    }
    if (!near || address - near->base > near->size + PAGE_BYTES) {
        onc_sim_say("illegal address: %s touched %zu bytes at %#" PRIx64 ", which is %s", who,
                    bytes, address,
                    sim_in_window(address) ? "not allocated" : "not device or registered memory");
        return;
    }
    const uint64_t offset = address - near->base;
    onc_sim_say("illegal address: %s touched %zu bytes at offset %" PRIu64
                " of a buffer of %" PRIu64 " bytes%s",
                who, bytes, offset, near->size,
                offset + bytes > near->size ? "" : " that its context has no access to");
}

/* The first access to managed memory needs room for its pages. */
static bool migrate(region_t *region)
{
    region->is_on_gpu = region->kind != REGION_MANAGED || region->is_on_gpu ||
                        sim_storage_fits(region->device, PAGE_BYTES);
    return region->is_on_gpu;
}

void *onc_sim_reach(CUcontext context, uint64_t address, size_t bytes, const char *who)
{
    void *found = NULL;
    pthread_mutex_lock(&sim_lock);
    if (!sim_accessible(context, address, bytes)) {
        report_illegal(address, bytes, who);
    } else if (sim_in_window(address)) {
        prepare_pages(context, address, bytes);
        found = (void *)(address + WINDOW_BYTES);
    } else if (!migrate(sim_region_at(address))) {
        onc_sim_say("%s touched managed memory at %p, and the card has no room for it", who,
                    (void *)address);
    } else {
        found = (void *)address;
    }
    pthread_mutex_unlock(&sim_lock);
    return found;
}
