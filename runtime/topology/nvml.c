#include "runtime/topology/nvml.h"

#include "runtime/util/symbols.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    NVML_P2P_CAPS_INDEX_NVLINK = 2,
    NVML_P2P_STATUS_OK = 0
};

static onc_nvml_t table;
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
    problem = onc_symbols_load("libnvidia-ml.so.1", names, sizeof names / sizeof *names, &table);
}

const char *onc_nvml_start(onc_nvml_t *nvml)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *nvml = table;
    return problem != NULL || nvml->start() == 0 ? problem : "nvmlInit failed";
}

static bool find_device(const onc_nvml_t *nvml, const CUuuid *uuid, void **device)
{
    char text[48] = "GPU";
    for (size_t i = 0, length = strlen(text); i < sizeof uuid->bytes; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%02x", dash ? "-" : "",
                                   (unsigned char)uuid->bytes[i]);
    }
    return nvml->by_uuid(text, device) == 0;
}

static bool has_nvlink(const onc_nvml_t *nvml, const CUuuid *own, const CUuuid *other)
{
    void *ends[2];
    int status = -1;
    return find_device(nvml, own, &ends[0]) && find_device(nvml, other, &ends[1]) &&
           nvml->p2p_status(ends[0], ends[1], NVML_P2P_CAPS_INDEX_NVLINK, &status) == 0 &&
           status == NVML_P2P_STATUS_OK;
}

bool onc_nvlink_joins(const CUuuid *own, const CUuuid *others, int count)
{
    onc_nvml_t nvml;
    if (onc_nvml_start(&nvml) != NULL) {
        return false;
    }
    bool joined = true;
    for (int i = 0; joined && i < count; i++) {
        joined = memcmp(own, &others[i], sizeof *own) == 0 || has_nvlink(&nvml, own, &others[i]);
    }
    nvml.stop();
    return joined;
}

bool onc_nvml_hides_any(const CUuuid *own, const CUuuid *others, int count)
{
    onc_nvml_t nvml;
    if (count == 0 || onc_nvml_start(&nvml) != NULL) {
        return false;
    }
    /* A MIG instance goes by another kind of name, so nothing follows from not finding one. */
    void *device = NULL;
    bool finds_own = find_device(&nvml, own, &device);
    bool hides = false;
    for (int i = 0; finds_own && !hides && i < count; i++) {
        hides = !find_device(&nvml, &others[i], &device);
    }
    nvml.stop();
    return hides;
}
