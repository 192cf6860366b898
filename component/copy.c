/* The copies that Open MPI asks for. */
#include "component/entries.h"
#include "runtime/cuda/order.h"
#include "runtime/transfer/transfer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The most host memory that an overlapping move passes its data through. */
static const size_t bounce_bytes = (size_t)1 << 20;

int onc_wait_for_application(onc_gpu_t *gpu)
{
    return onc_status_of("Waiting for the application's streams", onc_order_thread(gpu));
}

/* Sets *copier to the target's GPU, or else the source's. Leaves it alone for a host copy. */
static int find_copier(void *to, const void *from, onc_gpu_t **copier)
{
    onc_pointer_t pointer;
    bool to_device = onc_pointer_on_device(to, &pointer);
    if (!to_device && !onc_pointer_on_device(from, &pointer)) {
        return OPAL_SUCCESS;
    }
    onc_gpu_t *source = NULL;
    CUresult result = onc_gpu_of(&pointer, copier);
    if (result == CUDA_SUCCESS && to_device && onc_gpu_holding(from, &source) == CUDA_SUCCESS &&
        source != *copier) {
        /* The memcpy stream waits for its own context's work only. A source that has
         * no context here, such as a peer's, has no work to wait for. */
        return onc_wait_for_application(source);
    }
    return onc_status_of("Setting up a CUDA stream", result);
}

static CUresult run_copy(onc_gpu_t *gpu, void *to, const void *from, size_t bytes)
{
    CUstream stream = gpu->streams[ONC_STREAM_MEMCPY];
    ONC_IN_CONTEXT(gpu);
    onc_event_t earlier_work = {0};
    CUresult ordered = onc_order_stream(&earlier_work, gpu, ONC_STREAM_MEMCPY);
    onc_event_clear(&earlier_work);
    ONC_TRY(ordered);
    ONC_TRY(ONC_CUDA(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, stream));
    return ONC_CUDA(cuStreamSynchronize, stream);
}

static bool is_in_memory_of(const onc_gpu_t *gpu, const void *address)
{
    onc_pointer_t pointer;
    onc_gpu_t *holder = NULL;
    return onc_pointer_on_device(address, &pointer) && !pointer.managed &&
           pointer.device == gpu->device && onc_gpu_of(&pointer, &holder) == CUDA_SUCCESS &&
           holder == gpu;
}

/*
 * The driver would make this copy by a kernel, which waits for as long as another holds every
 * multiprocessor. The engine can withdraw its own.
 */
static CUresult copy_within_gpu(onc_gpu_t *gpu, void *to, const void *from, size_t bytes)
{
    onc_transfer_t copy = {gpu, end_at((uintptr_t)from, ONC_DEVICE),
                           end_at((uintptr_t)to, ONC_DEVICE), bytes,
                           .order = ONC_AFTER_APPLICATION};
    return onc_transfer_run(&copy);
}

static int copy_now(void *to, const void *from, size_t bytes)
{
    if (bytes == 0 || to == NULL || from == NULL) {
        return bytes == 0 ? OPAL_SUCCESS : OPAL_ERR_BAD_PARAM;
    }
    onc_gpu_t *gpu = NULL;
    int status = find_copier(to, from, &gpu);
    if (status != OPAL_SUCCESS) {
        return status;
    }
    if (gpu == NULL) {
        memcpy(to, from, bytes);
        return OPAL_SUCCESS;
    }
    if (is_in_memory_of(gpu, to) && is_in_memory_of(gpu, from)) {
        return onc_status_of("A copy within the GPU", copy_within_gpu(gpu, to, from, bytes));
    }
    return onc_status_of("cuMemcpyAsync", run_copy(gpu, to, from, bytes));
}

int onc_mem_copy(ONC_UNUSED int to_device, ONC_UNUSED int from_device, void *to, const void *from,
                 size_t bytes, ONC_UNUSED opal_accelerator_transfer_type_t type)
{
    return copy_now(to, from, bytes);
}

int onc_mem_copy_async(ONC_UNUSED int to_device, ONC_UNUSED int from_device, void *to,
                       const void *from, size_t bytes, opal_accelerator_stream_t *stream,
                       ONC_UNUSED opal_accelerator_transfer_type_t type)
{
    return stream != NULL ? copy_now(to, from, bytes) : OPAL_ERR_BAD_PARAM;
}

/* Goes through the host piece by piece, starting at the end that would be overwritten first. */
static int move_overlapping(char *to, const char *from, size_t bytes)
{
    char *bounce = malloc(MIN(bytes, bounce_bytes));
    int status = bounce != NULL ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    for (size_t done = 0; status == OPAL_SUCCESS && done < bytes; done += bounce_bytes) {
        size_t piece = MIN(bytes - done, bounce_bytes);
        size_t offset = to < from ? done : bytes - done - piece;
        status = copy_now(bounce, from + offset, piece);
        if (status == OPAL_SUCCESS) {
            status = copy_now(to + offset, bounce, piece);
        }
    }
    free(bounce);
    return status;
}

int onc_mem_move(ONC_UNUSED int to_device, ONC_UNUSED int from_device, void *to, const void *from,
                 size_t bytes, ONC_UNUSED opal_accelerator_transfer_type_t type)
{
    uintptr_t gap = MAX((uintptr_t)to, (uintptr_t)from) - MIN((uintptr_t)to, (uintptr_t)from);
    return gap < bytes ? move_overlapping(to, from, bytes) : copy_now(to, from, bytes);
}
