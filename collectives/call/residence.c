#include "collectives/call/residence.h"

#include "runtime/datatype/survey.h"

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
        !contains(&first, onc_block_bounds((block_t){block.base, 1, block.type}))) {
        return true;
    }
    bool adjacent_reservations =
        first.context == NULL && last.context == NULL && first.base + first.size == last.base;
    return contains(&first, bounds) || adjacent_reservations;
}

bool residence_may_be_mixed(const side_t *side, block_t block)
{
    return side->buffer == MPI_BOTTOM ||
           (!block_is_dense(block) && !ompi_datatype_is_predefined(block.type));
}

static bool has_data(const side_t *side, int index)
{
    return block_bytes(side_block(side, index)) > 0 && !side_lacks(side, index);
}

/* Only the w forms can name other variables in each block. */
static void survey_blocks(const side_t *side, int first, residence_t *residence)
{
    onc_survey_t survey = {0};
    onc_survey_add(&survey, side_block(side, first));
    bool all = side->types != NULL && (survey.on_device || side->buffer == MPI_BOTTOM);
    for (int i = first + 1; all && i < side->blocks; i++) {
        if (has_data(side, i) && residence_may_be_mixed(side, side_block(side, i))) {
            onc_survey_add(&survey, side_block(side, i));
        }
    }
    residence->memory = survey.on_device ? MEMORY_DEVICE : MEMORY_HOST;
    residence->pointer = survey.first;
    residence->out_of_range = survey.overrun;
    residence->mixed =
        survey.on_device && (survey.on_host || survey.several_gpus) && !survey.overrun;
}

static void find_memory(const side_t *side, int first, residence_t *residence)
{
    block_t block = side_block(side, first);
    if (!residence_may_be_mixed(side, block)) {
        bool device = onc_pointer_on_device((const void *)block_start(block), &residence->pointer);
        residence->memory = device ? MEMORY_DEVICE : MEMORY_HOST;
        if (!device || side->types == NULL) {
            return;
        }
    }
    if (onc_driver_started()) {
        survey_blocks(side, first, residence);
    } else {
        residence->memory = MEMORY_HOST;
    }
}

void residence_find(const side_t *side, residence_t *residence)
{
    side_t joined = side_joined(side);
    int first = 0;
    while (first < joined.blocks && !has_data(&joined, first)) {
        first++;
    }
    residence->memory = MEMORY_NONE;
    residence->mixed = false;
    residence->out_of_range = false;
    if (first < joined.blocks) {
        find_memory(&joined, first, residence);
    }
    residence->dense = !residence->mixed;
    residence->one_allocation = !residence->mixed;
    bool on_one_gpu = residence->memory == MEMORY_DEVICE && !residence->mixed;
    for (int i = first; on_one_gpu && i < joined.blocks; i++) {
        if (has_data(&joined, i)) {
            block_t block = side_block(&joined, i);
            bounds_t bounds = onc_block_bounds(block);
            residence->dense &= block_is_dense(side_block(side, i));
            residence->one_allocation &= contains(&residence->pointer, bounds);
            residence->out_of_range |=
                !surely_holds(&residence->pointer, bounds) && !is_in_range(block, bounds);
        }
    }
}
