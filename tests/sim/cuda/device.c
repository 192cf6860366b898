/* Starting the driver, and the devices that it shows. */
#include "tests/sim/cuda/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static CUresult state = CUDA_ERROR_NOT_INITIALIZED;
static int visible[MAX_DEVICES];
static int visible_count;
static size_t device_bytes;

static bool names_device(const char *word, int physical)
{
    char index[16];
    snprintf(index, sizeof index, "%d", physical);
    const sim_card_t card = onc_sim_card(physical);
    return strcmp(word, index) == 0 ||
           (strncmp(word, "GPU-", 4) == 0 && strncmp(word, card.uuid_text, strlen(word)) == 0);
}

/* As in CUDA, the list ends at the first word that does not name exactly one device. */
static void choose_visible(char *list, int installed)
{
    for (const char *word; visible_count < installed && (word = strsep(&list, ","));) {
        int matches = 0;
        for (int physical = 0; physical < installed; physical++) {
            if (names_device(word, physical)) {
                visible[visible_count] = physical;
                matches++;
            }
        }
        if (matches != 1) {
            return;
        }
        visible_count++;
    }
}

static void find_devices(void)
{
    const int installed = onc_sim_card_count();
    const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    if (getenv("ONC_SIM_CGROUP")) {
        visible[visible_count++] = (int)sim_setting("ONC_SIM_CGROUP", 0, installed - 1);
        return;
    }
    if (chosen) {
        char *copy = strdup(chosen);
        choose_visible(copy, installed);
        free(copy);
        return;
    }
    for (visible_count = 0; visible_count < installed; visible_count++) {
        visible[visible_count] = visible_count;
    }
}

static void shut_down(void)
{
    pthread_mutex_lock(&sim_lock);
    state = CUDA_ERROR_DEINITIALIZED;
    pthread_mutex_unlock(&sim_lock);
}

/* Every allocation holds a descriptor. */
static void allow_many_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

CUresult sim_start(void)
{
    if (state != CUDA_ERROR_NOT_INITIALIZED) {
        return state;
    }
    find_devices();
    REQUIRE(visible_count > 0, CUDA_ERROR_NO_DEVICE);
    device_bytes = (size_t)sim_setting("ONC_SIM_MEMORY_MIB", 81920, WINDOW_BYTES >> 20) << 20;
    sim_window_create();
    allow_many_files();
    atexit(shut_down);
    return state = CUDA_SUCCESS;
}

CUresult sim_driver_state(void)
{
    return state;
}

CUresult sim_check_device(CUdevice device)
{
    return device >= 0 && device < visible_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int sim_physical_device(CUdevice device)
{
    return visible[device];
}

CUuuid sim_device_uuid(CUdevice device)
{
    return onc_sim_card(visible[device]).uuid;
}

size_t sim_device_bytes(void)
{
    return device_bytes;
}

CUresult cuInit(unsigned flags)
{
    ENTER(NEEDS_NOTHING);
    REQUIRE_VALUE(flags == 0);
    return sim_start();
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER(NEEDS_NOTHING);
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(NEEDS_INIT);
    *count = visible_count;
    return CUDA_SUCCESS;
}

#define ENTER_DEVICE(device)                                                                       \
    ENTER(NEEDS_INIT);                                                                             \
    TRY(sim_check_device(device))

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    ENTER_DEVICE(device);
    REQUIRE_VALUE(length > 0);
    snprintf(name, (size_t)length, "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER_DEVICE(device);
    *uuid = sim_device_uuid(device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    ENTER_DEVICE(device);
    *bytes = device_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    ENTER_DEVICE(device);
    TRY(sim_check_device(peer));
    *can = device != peer && sim_reaches(visible[device], visible[peer]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device)
{
    ENTER_DEVICE(device);
    REQUIRE_VALUE(length > 0);
    const sim_card_t card = onc_sim_card(visible[device]);
    const int needed =
        snprintf(id, (size_t)length, "%04X:%02X:%02X.0", card.domain, card.bus, card.slot);
    return needed < length ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER_DEVICE(device);
    REQUIRE_VALUE(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
    const sim_card_t card = onc_sim_card(visible[device]);
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 2,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 2619000,
        [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
        [CU_DEVICE_ATTRIBUTE_MAX_PITCH] = INT32_MAX,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
        [CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID] = card.domain,
        [CU_DEVICE_ATTRIBUTE_PCI_BUS_ID] = card.bus,
        [CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID] = card.slot,
        [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
        [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM] = 1,
        [CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS] = 1,
        [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING] =
            CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER,
        [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS] =
            CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST,
        [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS] = 1,
        [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
    };
    const CUdevice_attribute mps_enabled = 133; /* in cuda.h from CUDA 12.3 */
    *value = attribute == mps_enabled ? (int)sim_setting("ONC_SIM_MPS", 0, 1) : values[attribute];
    return CUDA_SUCCESS;
}
