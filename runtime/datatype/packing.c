#include "runtime/datatype/packing.h"

#include "runtime/cuda/idle.h"
#include "runtime/cuda/streams.h"
#include "runtime/datatype/layout.h"
#include "runtime/observe/usage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

typedef struct table {
    struct table *next;
    onc_gpu_t *gpu;
    CUdeviceptr address;
    size_t device_bytes;
    void *on_host; /* a registered copy, if the device was full */
} table_t;

typedef struct cached {
    LIST_ENTRY(cached) link;
    const ompi_datatype_t *predefined; /* these get no attribute: they outlive the keyval */
    layout_t layout;
    table_t *tables;
} cached_t;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_LAYOUTS);
static LIST_HEAD(, cached) all_cached;
/* Open MPI holds its attribute lock while it calls forget, so that must not wait for `lock`. */
static onc_mutex_t list_lock = ONC_MUTEX(ONC_LOCK_LAYOUT_LIST);
static int keyval = MPI_KEYVAL_INVALID;

static void free_table(void *thing, bool context_alive)
{
    table_t *table = thing;
    onc_usage.device_bytes -= table->device_bytes;
    if (context_alive && table->address != 0) {
        (void)(table->on_host != NULL ? ONC_CUDA(cuMemHostUnregister, table->on_host)
                                      : ONC_CUDA(cuMemFree, table->address));
    }
    free(table->on_host);
    free(table);
}

static void release_table(table_t *table)
{
    onc_release_when_idle(table->gpu, free_table, table, table->device_bytes);
}

static void free_tables(cached_t *cached)
{
    while (cached->tables != NULL) {
        table_t *table = cached->tables;
        cached->tables = table->next;
        release_table(table);
    }
}

static int forget(MPI_Datatype type, int key, void *attribute, void *extra)
{
    (void)type, (void)key, (void)extra;
    cached_t *cached = attribute;
    onc_lock(&list_lock);
    LIST_REMOVE(cached, link);
    onc_unlock(&list_lock);
    free_tables(cached);
    free(cached->layout.runs);
    free(cached);
    return MPI_SUCCESS;
}

static cached_t *find_cached(ompi_datatype_t *type)
{
    cached_t *cached = NULL;
    int found = 0;
    if (ompi_datatype_is_predefined(type)) {
        ONC_LOCKED(&list_lock);
        cached = LIST_FIRST(&all_cached);
        while (cached != NULL && cached->predefined != type) {
            cached = LIST_NEXT(cached, link);
        }
        return cached;
    }
    if (keyval == MPI_KEYVAL_INVALID) {
        PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &keyval, NULL);
    }
    PMPI_Type_get_attr(type, keyval, &cached, &found);
    return found != 0 ? cached : NULL;
}

static cached_t *add_cached(ompi_datatype_t *type)
{
    cached_t *cached = calloc(1, sizeof *cached);
    if (cached == NULL) {
        return NULL;
    }
    cached->predefined = ompi_datatype_is_predefined(type) ? type : NULL;
    onc_lock(&list_lock);
    LIST_INSERT_HEAD(&all_cached, cached, link);
    onc_unlock(&list_lock);
    if (!onc_layout_build(type, &cached->layout) ||
        (cached->predefined == NULL && PMPI_Type_set_attr(type, keyval, cached) != MPI_SUCCESS)) {
        forget(type, keyval, cached, NULL);
        return NULL;
    }
    return cached;
}

static CUresult fill_table(cached_t *cached, table_t *table)
{
    size_t bytes = cached->layout.run_count * sizeof(run_t);
    const run_t *runs = cached->layout.runs;
    CUdeviceptr address = 0;
    if (ONC_CUDA(cuMemAlloc, &address, bytes) != CUDA_SUCCESS) {
        table->on_host = malloc(bytes);
        return table->on_host != NULL
                   ? onc_host_map(memcpy(table->on_host, runs, bytes), bytes, &table->address)
                   : CUDA_ERROR_OUT_OF_MEMORY;
    }
    table->address = address;
    table->device_bytes = bytes;
    onc_usage.device_bytes += bytes;
    return onc_gpu_fill(table->gpu, address, runs, bytes);
}

static CUresult find_table(cached_t *cached, onc_gpu_t *gpu, uint64_t *address)
{
    table_t *table = cached->tables;
    while (table != NULL && table->gpu != gpu) {
        table = table->next;
    }
    if (table == NULL) {
        table = malloc(sizeof *table);
        if (table == NULL) {
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        *table = (table_t){.next = cached->tables, .gpu = gpu};
        CUresult result = fill_table(cached, table);
        if (result != CUDA_SUCCESS) {
            release_table(table);
            return result;
        }
        cached->tables = table;
    }
    *address = table->address;
    return CUDA_SUCCESS;
}

static bool add_level(strided_t *strided, uint64_t block_bytes, int64_t stride)
{
    if (strided->level_count == STRIDED_LEVELS) {
        return false;
    }
    strided->levels[strided->level_count].block_bytes = block_bytes;
    strided->levels[strided->level_count++].stride = stride;
    return true;
}

static bool add_levels(strided_t *strided, const layout_t *layout)
{
    const run_t *run = layout->runs;
    for (size_t runs = layout->outer_count; runs > 0;) {
        strided->base += (uint64_t)run->offset;
        if (runs > 1 || !add_level(strided, run->block_bytes, run->stride)) {
            return false;
        }
        runs = run->inner_count;
        run = &layout->runs[layout->outer_count + run->first_inner];
    }
    return true;
}

/* Without a GPU, a type that needs a table gives CUDA_ERROR_NOT_SUPPORTED. */
CUresult onc_packing_describe(onc_gpu_t *gpu, block_t block, uint64_t first, strided_t *data)
{
    strided_t elements = {.base = block.base, .first = first};
    if (block.count > 1) {
        add_level(&elements, block.type->super.size, type_extent(block.type));
    }
    *data = elements;
    ONC_LOCKED(&lock);
    cached_t *cached = find_cached(block.type);
    cached = cached != NULL ? cached : add_cached(block.type);
    CUresult result = cached != NULL ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    if (cached != NULL && !add_levels(data, &cached->layout)) {
        uint64_t bits = cached->layout.address_bits | VECTOR_BYTES;
        *data = elements;
        data->run_count = (uint32_t)cached->layout.outer_count;
        data->run_unit = (uint16_t)(bits & -bits);
        result = gpu != NULL ? find_table(cached, gpu, &data->runs) : CUDA_ERROR_NOT_SUPPORTED;
    }
    return result;
}

bool onc_packing_strided(block_t block, strided_t *strided)
{
    return onc_packing_describe(NULL, block, 0, strided) == CUDA_SUCCESS;
}

void packing_stop(void)
{
    cached_t *next = NULL;
    for (cached_t *cached = LIST_FIRST(&all_cached); cached != NULL; cached = next) {
        next = LIST_NEXT(cached, link);
        free_tables(cached);
        if (cached->predefined != NULL) {
            forget(NULL, keyval, cached, NULL);
        }
    }
    keyval = MPI_KEYVAL_INVALID;
}
