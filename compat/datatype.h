/* Reads OPAL's description of a datatype, which keeps repetition as loops. */
#ifndef ONC_COMPAT_DATATYPE_H
#define ONC_COMPAT_DATATYPE_H

#include "compat/version.h"

#include "ompi/datatype/ompi_datatype.h"
#include "opal/datatype/opal_datatype_internal.h"

/* The items of a type or of a loop's body, in the order in which their data is sent. */
typedef struct {
    const dt_elem_desc_t *next, *end;
} compat_items_t;

/* Either one block, or the items in `body`, repeated `count` times at distances of `stride`. */
typedef struct {
    uint64_t count;
    int64_t stride;
    bool is_loop;
    compat_items_t body;
    int64_t offset; /* of the first block */
    uint64_t bytes; /* of each block */
} compat_item_t;

/* The type is committed. */
static inline compat_items_t compat_type_items(const ompi_datatype_t *type)
{
    const dt_type_desc_t *description = &type->super.opt_desc;
    return (compat_items_t){description->desc, description->desc + description->used};
}

/* False if none is left. */
static inline bool compat_take_item(compat_items_t *items, compat_item_t *item)
{
    const dt_elem_desc_t *entry = items->next;
    if (entry == items->end) {
        return false;
    }
    if (entry->elem.common.type == OPAL_DATATYPE_LOOP) {
        *item = (compat_item_t){.count = entry->loop.loops,
                                .stride = entry->loop.extent,
                                .is_loop = true,
                                .body = {entry + 1, entry + entry->loop.items}};
        items->next = item->body.end + 1;
        return true;
    }
    size_t basic_size = opal_datatype_basicDatatypes[entry->elem.common.type]->size;
    *item = (compat_item_t){.count = entry->elem.count,
                            .stride = entry->elem.extent,
                            .offset = entry->elem.disp,
                            .bytes = entry->elem.blocklen * basic_size};
    items->next++;
    return true;
}

#endif
