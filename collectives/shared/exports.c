#include "collectives/shared/exports.h"

#include "collectives/core/clock.h"

#include "opal/class/opal_hash_table.h"
#include "opal/constants.h"

/* The rest of the entries are for those that peers have yet to let go. */
enum {
    MOST_LIVE = EXPORTS - EXPORTS / 8
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static export_t *exports;
static opal_hash_table_t by_buffer_id;
static struct {
    int users;
    uint64_t last_used;
} uses[EXPORTS];
static int ever_used; /* entries */
static uint64_t use_count;
static _Atomic uint64_t return_deadline;

static void withdraw(int index)
{
    opal_hash_table_remove_value_uint64(&by_buffer_id, exports[index].buffer_id);
    exports[index].buffer_id = 0;
}

static bool was_freed(const export_t *export)
{
    unsigned long long buffer_id = 0;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *value = &buffer_id;
    onc_cuda.cuPointerGetAttributes(1, &attribute, &value, export->base);
    return buffer_id != export->buffer_id;
}

static void sweep(void)
{
    bool found = false;
    for (int i = 0; i < ever_used; i++) {
        if (uses[i].users == 0 && exports[i].buffer_id != 0 && exports[i].importers > 0 &&
            was_freed(&exports[i])) {
            withdraw(i);
            found = true;
        }
    }
    if (found) {
        return_deadline = clock_now() + SECOND;
        segment_wake_peers();
    }
}

static int find_free_entry(void)
{
    int oldest = -1;
    int vacant = ever_used < EXPORTS ? ever_used : -1;
    for (int i = ever_used - 1; i >= 0; i--) {
        if (uses[i].users > 0) {
            continue;
        }
        if (exports[i].buffer_id == 0) {
            vacant = exports[i].importers == 0 ? i : vacant;
        } else if (oldest < 0 || uses[i].last_used < uses[oldest].last_used) {
            oldest = i;
        }
    }
    if (opal_hash_table_get_size(&by_buffer_id) >= MOST_LIVE && oldest >= 0) {
        withdraw(oldest);
        segment_wake_peers();
    }
    return vacant;
}

static CUresult add_export(onc_gpu_t *gpu, const onc_pointer_t *pointer, int *index)
{
    /* A peer may be unable to map this while it has a freed allocation at the same place. */
    sweep();
    int entry = find_free_entry();
    if (entry < 0) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    bool switched = onc_gpu_enter(gpu);
    CUresult result = onc_cuda.cuIpcGetMemHandle(&exports[entry].handle, pointer->base);
    onc_gpu_leave(switched);
    if (result == CUDA_SUCCESS) {
        exports[entry].base = pointer->base;
        exports[entry].size = pointer->size;
        exports[entry].buffer_id = pointer->buffer_id;
        opal_hash_table_set_value_uint64(&by_buffer_id, pointer->buffer_id, &exports[entry]);
        ever_used += entry == ever_used ? 1 : 0;
        *index = entry;
    }
    return result;
}

CUresult export_acquire(onc_gpu_t *gpu, const onc_pointer_t *pointer, int *index)
{
    pthread_mutex_lock(&lock);
    if (exports == NULL) {
        exports = segment_own()->segment->exports;
        OBJ_CONSTRUCT(&by_buffer_id, opal_hash_table_t);
        opal_hash_table_init(&by_buffer_id, EXPORTS);
    }
    void *known = NULL;
    CUresult result = CUDA_SUCCESS;
    if (opal_hash_table_get_value_uint64(&by_buffer_id, pointer->buffer_id, &known) ==
        OPAL_SUCCESS) {
        *index = (int)((export_t *)known - exports);
    } else {
        result = add_export(gpu, pointer, index);
    }
    if (result == CUDA_SUCCESS) {
        uses[*index].users++;
        uses[*index].last_used = ++use_count;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

void export_release(int index)
{
    pthread_mutex_lock(&lock);
    uses[index].users--;
    pthread_mutex_unlock(&lock);
}

void exports_sweep(void)
{
    pthread_mutex_lock(&lock);
    sweep();
    pthread_mutex_unlock(&lock);
}

bool exports_returning(void)
{
    if (return_deadline == 0) {
        return false;
    }
    bool held = false;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < ever_used; i++) {
        held |= exports[i].buffer_id == 0 && exports[i].importers > 0;
    }
    if (!held || clock_now() > return_deadline) {
        return_deadline = 0;
    }
    pthread_mutex_unlock(&lock);
    return return_deadline != 0;
}

void exports_stop(void)
{
    if (exports == NULL) {
        return;
    }
    /* Peers may outlast this session, and nobody would tell them of later frees. */
    for (int i = 0; i < ever_used; i++) {
        exports[i].buffer_id = 0;
    }
    OBJ_DESTRUCT(&by_buffer_id);
    memset(uses, 0, sizeof uses);
    exports = NULL;
    ever_used = 0;
    return_deadline = 0;
}
