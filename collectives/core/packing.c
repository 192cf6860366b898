#include "collectives/core/packing.h"

#include "collectives/core/layout.h"
#include "collectives/core/usage.h"
#include "collectives/kernels/launcher.h"

#include <stdlib.h>
#include <sys/queue.h>

typedef struct table {
    struct table *next;
    onc_gpu_t *gpu;
    CUdeviceptr address;
    bool on_host; /* the layout's own array, registered, because the device was full */
} table_t;

typedef struct cached {
    LIST_ENTRY(cached) link;
    const ompi_datatype_t *predefined; /* these get no attribute: they outlive the keyval */
    layout_t layout;
    table_t *tables;
} cached_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, cached) all_cached;
/* Open MPI holds its attribute lock while it calls forget, so that must not wait for `lock`. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static int keyval = MPI_KEYVAL_INVALID;

static size_t table_bytes(const cached_t *cached)
{
    return cached->layout.run_count * sizeof(run_t);
}

static void free_tables(cached_t *cached)
{
    while (cached->tables != NULL) {
        table_t *table = cached->tables;
        cached->tables = table->next;
        usage.device_bytes -= table->on_host ? 0 : table_bytes(cached);
        if (onc_gpu_alive(table->gpu)) {
            bool switched = onc_gpu_enter(table->gpu);
            (void)(table->on_host ? onc_cuda.cuMemHostUnregister(cached->layout.runs)
                                  : onc_cuda.cuMemFree(table->address));
            onc_gpu_leave(switched);
        }
        free(table);
    }
}

static int forget(MPI_Datatype type, int key, void *attribute, void *extra)
{
    (void)type, (void)key, (void)extra;
    cached_t *cached = attribute;
    pthread_mutex_lock(&list_lock);
    LIST_REMOVE(cached, link);
    pthread_mutex_unlock(&list_lock);
    free_tables(cached);
    free(cached->layout.runs);
    free(cached);
    return MPI_SUCCESS;
}

static bool add_to_layout(void *layout, uintptr_t address, size_t bytes)
{
    return layout_add(layout, (int64_t)address, bytes);
}

static bool flatten(ompi_datatype_t *type, layout_t *layout)
{
    return block_walk((block_t){0, 1, type}, add_to_layout, layout) && layout_finish(layout) &&
           layout->bytes == type->super.size;
}

static cached_t *find_cached(ompi_datatype_t *type)
{
    cached_t *cached = NULL;
    int found = 0;
    if (ompi_datatype_is_predefined(type)) {
        pthread_mutex_lock(&list_lock);
        cached = LIST_FIRST(&all_cached);
        while (cached != NULL && cached->predefined != type) {
            cached = LIST_NEXT(cached, link);
        }
        pthread_mutex_unlock(&list_lock);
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
    pthread_mutex_lock(&list_lock);
    LIST_INSERT_HEAD(&all_cached, cached, link);
    pthread_mutex_unlock(&list_lock);
    if (!flatten(type, &cached->layout) ||
        (cached->predefined == NULL && PMPI_Type_set_attr(type, keyval, cached) != MPI_SUCCESS)) {
        forget(type, keyval, cached, NULL);
        return NULL;
    }
    return cached;
}

static CUresult fill_table(cached_t *cached, table_t *table)
{
    size_t bytes = table_bytes(cached);
    run_t *runs = cached->layout.runs;
    if (onc_cuda.cuMemAlloc(&table->address, bytes) != CUDA_SUCCESS) {
        table->on_host = true;
        CUresult result = onc_cuda.cuMemHostRegister(runs, bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
        return result == CUDA_SUCCESS ? onc_cuda.cuMemHostGetDevicePointer(&table->address, runs, 0)
                                      : result;
    }
    CUstream stream = table->gpu->streams[ONC_STREAM_KERNELS];
    CUresult result = onc_cuda.cuMemcpyAsync(table->address, (CUdeviceptr)runs, bytes, stream);
    result = result == CUDA_SUCCESS ? onc_cuda.cuStreamSynchronize(stream) : result;
    if (result == CUDA_SUCCESS) {
        usage.device_bytes += bytes;
    } else {
        onc_cuda.cuMemFree(table->address);
    }
    return result;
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
            free(table);
            return result;
        }
        cached->tables = table;
    }
    *address = table->address;
    return CUDA_SUCCESS;
}

static CUresult describe_type(onc_gpu_t *gpu, ompi_datatype_t *type, packing_t *packing,
                              uint64_t *address_bits)
{
    cached_t *cached = find_cached(type);
    cached = cached != NULL ? cached : add_cached(type);
    if (cached == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    packing->run_count = cached->layout.run_count;
    packing->only_run = cached->layout.runs[0];
    *address_bits |= cached->layout.address_bits;
    return packing->run_count > 1 ? find_table(cached, gpu, &packing->runs) : CUDA_SUCCESS;
}

CUresult packing_enqueue(onc_gpu_t *gpu, onc_stream_t stream, block_t block, uint64_t first,
                         uint64_t bytes, uint64_t packed, direction_t direction)
{
    packing_t packing = {.typed = block.base,
                         .packed = packed,
                         .first = first,
                         .bytes = bytes,
                         .element_bytes = block.type->super.size,
                         .extent = type_extent(block.type),
                         .unpack = direction == FROM_PACKED};
    uint64_t bits = VECTOR_BYTES | block.base | packed | first | bytes;
    bits |= block.count > 1 ? (uint64_t)packing.extent : 0;
    pthread_mutex_lock(&lock);
    CUresult result = describe_type(gpu, block.type, &packing, &bits);
    pthread_mutex_unlock(&lock);
    packing.unit = (uint32_t)(bits & -bits);
    return result == CUDA_SUCCESS ? launch_packing(gpu, stream, &packing) : result;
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
