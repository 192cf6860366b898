#include "runtime/datatype/survey.h"

#include "compat/datatype.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    /* OPAL describes separate variables as a repetition if they happen to be evenly spaced. A
     * longer repetition than this is taken for an array. */
    MAX_VARIABLES = 16,
    SHORT_DESCRIPTION = 64,
    TWO_PAGES = 2 * 4096
};

/* Where some data is: the base of one device allocation, or one of these. */
typedef uintptr_t data_location_t;
enum {
    NOWHERE,
    HOST,
    SEVERAL_ALLOCATIONS, /* all on devices */
    HOST_AND_DEVICE
};

static data_location_t join(data_location_t a, data_location_t b)
{
    if (a == NOWHERE || b == NOWHERE || a == b) {
        return a != NOWHERE ? a : b;
    }
    bool host = a == HOST || b == HOST || a == HOST_AND_DEVICE || b == HOST_AND_DEVICE;
    return host ? HOST_AND_DEVICE : SEVERAL_ALLOCATIONS;
}

/* Addresses next to a device allocation are reserved, so mincore would call them mapped. */
static bool is_unreadable(uintptr_t address)
{
    char byte = 0;
    const struct iovec to = {&byte, 1};
    const struct iovec from = {(void *)address, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

static bool on_other_gpu(const onc_pointer_t *a, const onc_pointer_t *b)
{
    return a->device != b->device ||
           (a->context != NULL && b->context != NULL && a->context != b->context);
}

static data_location_t note_region(onc_survey_t *survey)
{
    const onc_region_t *region = &survey->region;
    if (!region->on_device) {
        survey->on_host = true;
        return HOST;
    }
    if (!survey->on_device) {
        survey->on_device = true;
        survey->first = region->pointer;
    }
    survey->several_gpus |= on_other_gpu(&survey->first, &region->pointer);
    return region->pointer.base;
}

static data_location_t visit_bytes(onc_survey_t *survey, uintptr_t address, size_t bytes)
{
    data_location_t place = NOWHERE;
    for (size_t found = 0; bytes > 0 && !survey->overrun; address += found, bytes -= found) {
        bool was_on_device = survey->region.on_device;
        found = onc_region_find(&survey->region, address, bytes);
        survey->overrun = was_on_device && !survey->region.on_device && is_unreadable(address);
        place = join(place, note_region(survey));
    }
    return place;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the type's loops are nested */
static data_location_t visit_items(onc_survey_t *survey, compat_items_t items, uintptr_t base);

static data_location_t visit_repetition(onc_survey_t *survey, const compat_item_t *item,
                                        uintptr_t base, uint64_t index)
{
    base += index * (uint64_t)item->stride;
    return item->is_loop ? visit_items(survey, item->body, base)
                         : visit_bytes(survey, base + (uintptr_t)item->offset, item->bytes);
}

/* The two ends of an array tell where all of it is. */
static data_location_t visit_item(onc_survey_t *survey, const compat_item_t *item, uintptr_t base)
{
    data_location_t first = item->count > 0 ? visit_repetition(survey, item, base, 0) : NOWHERE;
    data_location_t last =
        item->count > 1 ? visit_repetition(survey, item, base, item->count - 1) : first;
    data_location_t place = join(first, last);
    bool is_array = item->count > MAX_VARIABLES;
    if (is_array && first > HOST_AND_DEVICE && place == HOST_AND_DEVICE) {
        survey->overrun = true;
    }
    bool known = place > HOST_AND_DEVICE || (is_array && place == HOST);
    for (uint64_t i = 1; !known && !survey->overrun && i + 1 < item->count; i++) {
        place = join(place, visit_repetition(survey, item, base, i));
    }
    return place;
}

static data_location_t visit_items(onc_survey_t *survey, compat_items_t items, uintptr_t base)
{
    data_location_t place = NOWHERE;
    compat_item_t item;
    while (!survey->overrun && compat_take_item(&items, &item)) {
        place = join(place, visit_item(survey, &item, base));
    }
    return place;
}
/* NOLINTEND(misc-no-recursion) */

void onc_survey_add(onc_survey_t *survey, block_t block)
{
    compat_items_t items = compat_type_items(block.type);
    bounds_t bounds = onc_block_bounds((block_t){block.base, 1, block.type});
    size_t span = bounds.high - bounds.low;
    onc_region_t whole = {0};
    bool ends_agree = onc_region_find(&whole, bounds.low, span) == span;
    /* Device memory can lie between two host variables, but a long list of host blocks that count
     * from a buffer is an indexed array, and looking at each would slow down host calls. */
    bool trusted =
        whole.on_device || bounds.high <= whole.low + TWO_PAGES ||
        (block.base != (uintptr_t)MPI_BOTTOM && items.end - items.next > SHORT_DESCRIPTION);
    if (ends_agree && trusted) {
        survey->region = whole;
        note_region(survey);
    } else {
        visit_items(survey, items, block.base);
    }
}

bool onc_block_on_device(block_t block, onc_pointer_t *pointer)
{
    if (block_bytes(block) == 0) {
        return false;
    }
    if (block.base != (uintptr_t)MPI_BOTTOM) {
        return onc_pointer_on_device((const void *)block_start(block), pointer);
    }
    onc_survey_t survey = {0};
    if (onc_driver_started()) {
        onc_survey_add(&survey, block);
    }
    if (pointer != NULL) {
        *pointer = survey.first;
    }
    return survey.on_device;
}
