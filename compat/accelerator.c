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

/* Our own streams have no work, so only the default stream has any to wait for. */
static int sync_stream(stream_t *stream)
{
    return stream == MCA_ACCELERATOR_STREAM_DEFAULT
               ? await_default_stream(MCA_ACCELERATOR_NO_DEVICE_ID)
               : OPAL_SUCCESS;
}

static int record_event(UNUSED int device, UNUSED event_t *event, stream_t *stream)
{
    return sync_stream(stream);
}

static int wait_event(UNUSED int device, UNUSED event_t *event, UNUSED stream_t *stream)
{
    return OPAL_SUCCESS;
}

static int move_async(int to_device, int from_device, void *to, const void *from, size_t bytes,
                      UNUSED stream_t *stream, opal_accelerator_transfer_type_t type)
{
    return own->mem_move(to_device, from_device, to, from, bytes, type);
}

static int allocate_on_stream(int device, void **address, size_t bytes, UNUSED stream_t *stream)
{
    return own->mem_alloc(device, address, bytes);
}

static int release_on_stream(int device, void *address, UNUSED stream_t *stream)
{
    return own->mem_release(device, address);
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
