#include "runtime/topology/nvml.h"

#include "runtime/util/hash.h"
#include "runtime/util/symbols.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    NVML_P2P_CAPS_INDEX_NVLINK = 2,
    NVML_P2P_STATUS_OK = 0,
    CACHE_ENTRIES = 61
};

/* The driver ships the library, but not every toolkit has nvml.h. All calls return 0 on success. */
typedef struct {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
} pci_info_t;

static struct {
    int (*start)(void);
    int (*stop)(void);
    int (*count)(unsigned *count);
    int (*by_index)(unsigned index, void **device);
    int (*by_uuid)(const char *uuid, void **device);
    int (*uuid)(void *device, char *uuid, unsigned size);
    int (*pci_info)(void *device, pci_info_t *pci);
    int (*p2p_status)(void *device, void *other, int capability, int *status);
} nvml;

static const char *problem;

static void load(void)
{
    static const char *const names[] = {"nvmlInit_v2",
                                        "nvmlShutdown",
                                        "nvmlDeviceGetCount_v2",
                                        "nvmlDeviceGetHandleByIndex_v2",
                                        "nvmlDeviceGetHandleByUUID",
                                        "nvmlDeviceGetUUID",
                                        "nvmlDeviceGetPciInfo_v3",
                                        "nvmlDeviceGetP2PStatus"};
    problem = onc_symbols_load("libnvidia-ml.so.1", names, sizeof names / sizeof *names, &nvml);
}

/* Loads and starts NVML; the caller stops it. Returns NULL, or what went wrong. */
static const char *start_nvml(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return problem != NULL || nvml.start() == 0 ? problem : "nvmlInit failed";
}

static void add_if_accessible(unsigned index, onc_devices_t *devices)
{
    __typeof__(*devices->list) *entry = &devices->list[devices->count];
    void *device = NULL;
    pci_info_t pci;
    if (nvml.by_index(index, &device) != 0 ||
        nvml.uuid(device, entry->uuid, sizeof entry->uuid) != 0) {
        return;
    }
    entry->bus_id[0] = '\0';
    if (nvml.pci_info(device, &pci) == 0) {
        (void)snprintf(entry->bus_id, sizeof entry->bus_id, "%04x:%02x:%02x.0", pci.domain, pci.bus,
                       pci.device);
    }
    devices->count++;
}

const char *onc_list_devices(onc_devices_t *devices)
{
    devices->count = 0;
    const char *failure = start_nvml();
    if (failure != NULL) {
        return failure;
    }
    unsigned count = 0;
    bool counted = nvml.count(&count) == 0;
    for (unsigned i = 0; i < count && devices->count < ONC_MOST_DEVICES; i++) {
        add_if_accessible(i, devices);
    }
    nvml.stop();
    return counted ? NULL : "nvmlDeviceGetCount failed";
}

static bool find_device(const CUuuid *uuid, void **device)
{
    char text[48] = "GPU";
    for (size_t i = 0, length = strlen(text); i < sizeof uuid->bytes; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%02x", dash ? "-" : "",
                                   (unsigned char)uuid->bytes[i]);
    }
    return nvml.by_uuid(text, device) == 0;
}

static bool has_nvlink(const CUuuid *own, const CUuuid *other)
{
    void *ends[2];
    int status = -1;
    return find_device(own, &ends[0]) && find_device(other, &ends[1]) &&
           nvml.p2p_status(ends[0], ends[1], NVML_P2P_CAPS_INDEX_NVLINK, &status) == 0 &&
           status == NVML_P2P_STATUS_OK;
}

static bool query_nvlinks(const CUuuid *own, const CUuuid *others, int count)
{
    if (start_nvml() != NULL) {
        return false;
    }
    bool joined = true;
    for (int i = 0; joined && i < count; i++) {
        joined = memcmp(own, &others[i], sizeof *own) == 0 || has_nvlink(own, &others[i]);
    }
    nvml.stop();
    return joined;
}

/* The answers are cached: starting NVML takes milliseconds, and every new communicator asks. */
bool onc_nvlink_joins(const CUuuid *own, const CUuuid *others, int count)
{
    /* Each entry is the hash of the arguments, with the answer in its lowest bit. */
    static _Atomic uint64_t answers[CACHE_ENTRIES];
    uint64_t question =
        hash_more(hash_more(HASH_START, own, sizeof *own), others, (size_t)count * sizeof *others);
    _Atomic uint64_t *word = &answers[question % CACHE_ENTRIES];
    uint64_t answer = *word;
    if (answer >> 1 != question >> 1) {
        *word = answer = question >> 1 << 1 | query_nvlinks(own, others, count);
    }
    return (answer & 1) != 0;
}

bool onc_nvml_hides_any(const CUuuid *own, const CUuuid *others, int count)
{
    if (count == 0 || start_nvml() != NULL) {
        return false;
    }
    /* NVML does not find a MIG instance by this UUID, so if ours is missing we cannot tell. */
    void *device = NULL;
    bool finds_own = find_device(own, &device);
    bool hides = false;
    for (int i = 0; finds_own && !hides && i < count; i++) {
        hides = !find_device(&others[i], &device);
    }
    nvml.stop();
    return hides;
}
