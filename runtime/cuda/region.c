#include "runtime/cuda/region.h"

#include <sys/param.h>

enum {
    SMALLEST_PAGE = 4096
};

size_t onc_region_find(onc_region_t *region, uintptr_t address, size_t bytes)
{
    if (address < region->low || address >= region->high) {
        region->on_device = onc_pointer_on_device((const void *)address, &region->pointer);
        region->low = region->on_device ? region->pointer.base : address - address % SMALLEST_PAGE;
        region->high = region->low + (region->on_device ? region->pointer.size : SMALLEST_PAGE);
    }
    /*
     * CUDA knows nothing of host allocations, so a range with both ends on the host counts as that.
     */
    if (!region->on_device && address + bytes > region->high &&
        !onc_pointer_on_device((const void *)(address + bytes - 1), NULL)) {
        region->high = address + bytes;
    }
    return MIN(bytes, region->high - address);
}
