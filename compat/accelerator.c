#include "compat/accelerator.h"

#if OMPI_MAJOR_VERSION >= 6

#include "runtime/cuda/gpu.h"

#include "opal/constants.h"

#include <string.h>

#define UNUSED __attribute__((unused))

typedef opal_accelerator_stream_t stream_t;
typedef opal_accelerator_event_t event_t;

static const opal_accelerator_base_module_t *own;
static int (*await_default_stream)(int device);

/* Waiting on the host orders all later work, on whichever stream. */
static int wait_event(int device, event_t *event, UNUSED stream_t *stream)
{
    int status = OPAL_ERR_RESOURCE_BUSY;
    while (status == OPAL_ERR_RESOURCE_BUSY) {
        status = own->query_event(device, event);
    }
    return status;
}

static int sync_stream(stream_t *stream)
{
    const int any = MCA_ACCELERATOR_NO_DEVICE_ID;
    if (stream == MCA_ACCELERATOR_STREAM_DEFAULT) {
        return await_default_stream(any);
    }
    event_t *event = NULL;
    int status = own->create_event(any, &event, false);
    if (status == OPAL_SUCCESS) {
        status = own->record_event(any, event, stream);
        status = status == OPAL_SUCCESS ? wait_event(any, event, stream) : status;
        OBJ_RELEASE(event);
    }
    return status;
}

/* Once the default stream is idle, there is nothing for the event to wait for. */
static int record_event(int device, event_t *event, stream_t *stream)
{
    return stream == MCA_ACCELERATOR_STREAM_DEFAULT ? await_default_stream(device)
                                                    : own->record_event(device, event, stream);
}

static int copy_async(int to_device, int from_device, void *to, const void *from, size_t bytes,
                      stream_t *stream, opal_accelerator_transfer_type_t type)
{
    return stream == MCA_ACCELERATOR_STREAM_DEFAULT
               ? own->mem_copy(to_device, from_device, to, from, bytes, type)
               : own->mem_copy_async(to_device, from_device, to, from, bytes, stream, type);
}

static int move_async(int to_device, int from_device, void *to, const void *from, size_t bytes,
                      stream_t *stream, opal_accelerator_transfer_type_t type)
{
    int status = sync_stream(stream);
    return status == OPAL_SUCCESS ? own->mem_move(to_device, from_device, to, from, bytes, type)
                                  : status;
}

static int allocate_on_stream(int device, void **address, size_t bytes, UNUSED stream_t *stream)
{
    return own->mem_alloc(device, address, bytes);
}

static int release_on_stream(int device, void *address, stream_t *stream)
{
    int status = sync_stream(stream);
    return status == OPAL_SUCCESS ? own->mem_release(device, address) : status;
}

static int count_devices(int *count)
{
    return ONC_CUDA(cuInit, 0) == CUDA_SUCCESS && ONC_CUDA(cuDeviceGetCount, count) == CUDA_SUCCESS
               ? OPAL_SUCCESS
               : OPAL_ERROR;
}

/* In GB/s. The memory moves data twice in each clock cycle. */
static int find_bandwidth(int device, float *bandwidth)
{
    int kilohertz = 0;
    int bits = 0;
    if (ONC_CUDA(cuInit, 0) != CUDA_SUCCESS ||
        ONC_CUDA(cuDeviceGetAttribute, &kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device) !=
            CUDA_SUCCESS ||
        ONC_CUDA(cuDeviceGetAttribute, &bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
                 device) != CUDA_SUCCESS) {
        return OPAL_ERROR;
    }
    *bandwidth = (float)(2e-6 * kilohertz * bits / 8);
    return OPAL_SUCCESS;
}

/* For the info key mpi_memory_alloc_kinds. Open MPI frees the strings. */
static void name_memory_kinds(ompi_memkind_t *kinds)
{
    *kinds =
        (ompi_memkind_t){.im_name = strdup("cuda"),
                         .im_num_restrictors = 3,
                         .im_restrictors = {strdup("host"), strdup("device"), strdup("managed")}};
}

/*
 * Device messages take the place of the IPC entries' only users: smsc/accelerator, which asks this
 * first, and btl/smcuda, which is kept off.
 */
static bool has_ipc(void)
{
    return false;
}

opal_accelerator_base_module_t *compat_accelerator(opal_accelerator_base_module_t *given,
                                                   int (*wait_for_default_stream)(int device))
{
    static opal_accelerator_base_module_t module;
    own = given;
    await_default_stream = wait_for_default_stream;
    module = *given;
    module.sync_stream = sync_stream;
    module.record_event = record_event;
    module.wait_event = wait_event;
    module.mem_copy_async = copy_async;
    module.mem_move_async = move_async;
    module.mem_alloc_stream = allocate_on_stream;
    module.mem_release_stream = release_on_stream;
    module.num_devices = count_devices;
    module.get_mem_bw = find_bandwidth;
    module.get_memkind = name_memory_kinds;
    module.is_ipc_enabled = has_ipc;
    return &module;
}

#else

opal_accelerator_base_module_t *compat_accelerator(opal_accelerator_base_module_t *given,
                                                   int (*wait_for_default_stream)(int device))
{
    (void)wait_for_default_stream;
    return given;
}

#endif
