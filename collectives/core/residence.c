#include "collectives/core/residence.h"

static bool contains(const onc_pointer_t *pointer, bounds_t bounds)
{
    return bounds.low >= pointer->base && bounds.high <= pointer->base + pointer->size;
}

/* Virtual memory has no context, and reports its reservation, of which parts may be unmapped. */
static bool surely_holds(const onc_pointer_t *pointer, bounds_t bounds)
{
    return pointer->context != NULL && contains(pointer, bounds);
}

/* One element of a derived type may reach into another allocation; a count may not. */
static bool is_in_range(block_t block, bounds_t bounds)
{
    onc_pointer_t first;
    onc_pointer_t last;
    if (!onc_pointer_on_device((const void *)bounds.low, &first) ||
        !onc_pointer_on_device((const void *)(bounds.high - 1), &last)) {
        return false;
    }
    if (!block_is_dense(block) && !ompi_datatype_is_predefined(block.type) &&
        !contains(&first, block_bounds((block_t){block.base, 1, block.type}))) {
        return true;
    }
    bool adjacent_reservations =
        first.context == NULL && last.context == NULL && first.base + first.size == last.base;
    return contains(&first, bounds) || adjacent_reservations;
}

/* From MPI_BOTTOM, the w forms can name any memory for each block; point-to-point then moves it. */
static bool is_elsewhere(block_t block, const onc_pointer_t *first)
{
    onc_pointer_t pointer;
    uintptr_t start = block_start(block);
    if (contains(first, (bounds_t){start, start + 1})) {
        return false;
    }
    return !onc_pointer_on_device((const void *)start, &pointer) || pointer.device != first->device;
}

void residence_find(const side_t *side, residence_t *residence)
{
    side_t joined = side_joined(side);
    residence->memory = MEMORY_NONE;
    residence->dense = true;
    residence->one_allocation = true;
    residence->out_of_range = false;
    for (int i = 0; i < joined.blocks && residence->memory != MEMORY_HOST; i++) {
        block_t block = side_block(&joined, i);
        if (block_bytes(block) == 0 || side_lacks(side, i)) {
            continue;
        }
        if (residence->memory == MEMORY_NONE) {
            bool device =
                onc_pointer_on_device((const void *)block_start(block), &residence->pointer);
            residence->memory = device ? MEMORY_DEVICE : MEMORY_HOST;
        }
        if (residence->memory == MEMORY_DEVICE && side->types != NULL &&
            side->buffer == MPI_BOTTOM && is_elsewhere(block, &residence->pointer)) {
            *residence = (residence_t){.memory = MEMORY_HOST};
        }
        if (residence->memory == MEMORY_DEVICE) {
            bounds_t bounds = block_bounds(block);
            residence->dense &= block_is_dense(side_block(side, i));
            residence->one_allocation &= contains(&residence->pointer, bounds);
            residence->out_of_range |=
                !surely_holds(&residence->pointer, bounds) && !is_in_range(block, bounds);
        }
    }
}
