/* Setting up and taking down a control block, and reaching its members' buffers. */
#include "collectives/agree/control_slot.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/ipc/reaper.h"
#include "runtime/kernels/arguments.h"
#include "runtime/shm/arena.h"

#include <stdlib.h>

/* A mapped allocation that is not a multiple of this behaves as if it had smaller pages. */
enum {
    LARGE_PAGE = 2 << 20
};

static void *unit_in(const peer_t *peer, int unit)
{
    return peer->segment->arena[unit];
}

static flag_t *flag_in(const peer_t *peer, const control_address_t *address)
{
    return (flag_t *)((char *)peer->segment + address->flag_offset);
}

void control_allocate(control_t *control, onc_gpu_t *gpu, control_address_t *address)
{
    peer_t *own = onc_segment_own();
    control->members = calloc(MOST_RANKS_PER_GPU, sizeof *control->members);
    control->views = calloc(MOST_RANKS_PER_GPU, sizeof *control->views);
    control->mappings = calloc(MOST_RANKS_PER_GPU, 2 * sizeof *control->mappings);
    bool ready = own != NULL && control->members != NULL && control->views != NULL &&
                 control->mappings != NULL && onc_reaper_start();
    control->list_unit = control->neighbors_unit = -1;
    control->unit = ready ? onc_arena_take(sizeof(slot_t)) : -1;
    if (control->unit >= 0 && onc_arena_flag(gpu, control->unit, &address->flag_offset,
                                             &control->flag_address) != CUDA_SUCCESS) {
        onc_arena_give_back(control->unit, NULL, 0);
        control->unit = -1;
    }
    address->unit = control->unit;
    if (control->unit >= 0) {
        onc_peer_access_offer(gpu);
        memset(unit_in(own, control->unit), 0, sizeof(slot_t));
        flag_in(own, address)->step = 0;
    }
}

void control_attach(control_t *control, const segment_name_t *const *segments,
                    const control_address_t *addresses, int count, int self)
{
    control->allocated = true;
    for (int i = 0; i < count; i++) {
        control->allocated &= addresses[i].unit >= 0;
    }
    control->attached = control->allocated;
    control->count = control->allocated ? count : 0;
    control->self = self;
    for (int i = 0; i < control->count; i++) {
        peer_t *peer = onc_segment_attach(segments[i]);
        control->attached &= peer != NULL;
        if (peer != NULL) {
            control->members[i] =
                (member_t){peer, unit_in(peer, addresses[i].unit), flag_in(peer, &addresses[i])};
        }
    }
}

void control_close(control_t *control)
{
    if (control->members != NULL && control->unit >= 0) {
        slot_t *slot = unit_in(onc_segment_own(), control->unit);
        onc_arena_give_back(control->unit, &slot->departures, control->count);
    }
    for (int i = 0; control->members != NULL && i < control->count; i++) {
        if (control->members[i].slot != NULL) {
            control->members[i].slot->departures++;
        }
    }
    if (control->lists != NULL && control->list_unit >= 0) {
        onc_arena_give_back(control->list_unit, NULL, 0);
    } else {
        free(control->lists);
    }
    if (control->members != NULL && control->neighbors_unit >= 0) {
        onc_arena_give_back(control->neighbors_unit, NULL, 0);
    }
    free(control->edges);
    free(control->members);
    free(control->views);
    free(control->mappings);
    *control = (control_t){0};
}

extent_t *control_list(control_t *control, int length, bool output, int *arena_offset)
{
    size_t bytes = 2 * (size_t)length * sizeof(extent_t);
    if (control->lists == NULL && control->count == 1) {
        control->lists = malloc(bytes);
    } else if (control->lists == NULL) {
        control->list_unit = onc_arena_take(bytes);
        control->lists =
            control->list_unit >= 0 ? unit_in(onc_segment_own(), control->list_unit) : NULL;
    }
    *arena_offset = control->list_unit * ARENA_UNIT + (output ? (int)(bytes / 2) : 0);
    return control->lists != NULL && output ? control->lists + length : control->lists;
}

/* True if the view needs a mapping, which `import` then describes. */
static bool read_descriptor(control_t *control, int member, bool output, view_t *view,
                            onc_import_t *import)
{
    const descriptors_t *posted = &control->members[member].slot->descriptors;
    const descriptor_t *descriptor = output ? &posted->output : &posted->input;
    peer_t *peer = control->members[member].peer;
    *view = descriptor->view;
    if (member == control->self) {
        return false;
    }
    if (view->list != NULL) {
        view->list = (extent_t *)((char *)peer->segment->arena + descriptor->list_offset);
    }
    if (descriptor->export < 0) {
        return false;
    }
    *import = (onc_import_t){peer, descriptor->export, &view->address};
    control->small_pages |= peer->segment->exports[descriptor->export].size % LARGE_PAGE != 0;
    return true;
}

CUresult control_map(control_t *control, onc_gpu_t *gpu)
{
    INVARIANT(control->mapping_count == 0);
    onc_import_t imports[2 * MOST_RANKS_PER_GPU];
    int count = 0;
    control->small_pages = false;
    for (int i = 0; i < control->count; i++) {
        count += read_descriptor(control, i, false, &control->views[i].input, &imports[count]);
        count += read_descriptor(control, i, true, &control->views[i].output, &imports[count]);
    }
    return onc_mappings_acquire(gpu, imports, count, control->mappings, &control->mapping_count);
}

void control_unmap(control_t *control)
{
    if (control->mapping_count > 0) {
        onc_mappings_release(control->mappings, control->mapping_count);
        control->mapping_count = 0;
    }
}
