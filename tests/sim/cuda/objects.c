/* Streams, events, modules and graphs. A handle is a slot and a generation, to catch stale ones. */
#include "tests/sim/cuda/recording.h"

#include <stdlib.h>

enum {
    SLOT_BITS = 16,
    SLOTS = 1 << SLOT_BITS,
    GENERATION_SHIFT = HANDLE_SPARE_BITS + SLOT_BITS
};

static const struct {
    const char *name;
    sim_counter_t counter;
} kinds[] = {
    [OBJECT_STREAM] = {"stream", SIM_LIVE_STREAMS},
    [OBJECT_EVENT] = {"event", SIM_LIVE_EVENTS},
    [OBJECT_MODULE] = {"module", SIM_LIVE_MODULES},
    [OBJECT_GRAPH] = {"graph", SIM_LIVE_GRAPH_ORIGINALS},
    [OBJECT_GRAPH_EXEC] = {"executable graph", SIM_LIVE_GRAPHS},
};

static object_t objects[SLOTS];
static size_t first_free, slots_used;

void *sim_object_create(object_kind_t kind, unsigned flags)
{
    while (first_free < SLOTS && objects[first_free].kind != OBJECT_NONE) {
        first_free++;
    }
    if (first_free == SLOTS) {
        onc_sim_abort("%d streams, events and modules are alive: some must be leaking", SLOTS);
    }
    slots_used += first_free == slots_used;
    object_t *object = &objects[first_free];
    *object = (object_t){.kind = kind,
                         .generation = object->generation + 1,
                         .context = sim_current(),
                         .green = kind == OBJECT_STREAM ? sim_current_green() : NULL,
                         .flags = flags};
    onc_sim_count(kinds[kind].counter, 1);
    return (void *)((uintptr_t)object->generation << GENERATION_SHIFT | first_free
                                                                            << HANDLE_SPARE_BITS);
}

object_t *sim_object(const void *handle, object_kind_t kind)
{
    object_t *object = &objects[((uintptr_t)handle >> HANDLE_SPARE_BITS) % SLOTS];
    if (object->kind != kind || object->generation != (uintptr_t)handle >> GENERATION_SHIFT) {
        onc_sim_abort("use of a destroyed or invalid %s (%p)", kinds[kind].name, handle);
    }
    if (object->green && !object->green->active) {
        onc_sim_abort("use of a stream whose green context was destroyed");
    }
    return object;
}

void sim_object_destroy(object_t *object)
{
    onc_sim_count(kinds[object->kind].counter, -1);
    object->kind = OBJECT_NONE;
    free(object->launch);
    sim_recording_release(object->recording);
    if (object < &objects[first_free]) {
        first_free = (size_t)(object - objects);
    }
}

void sim_objects_destroy(CUcontext context)
{
    for (size_t slot = 0; slot < slots_used; slot++) {
        if (objects[slot].kind != OBJECT_NONE && objects[slot].context == context) {
            sim_object_destroy(&objects[slot]);
        }
    }
}
