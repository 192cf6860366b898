/* As much of libnvidia-ml.so.1 as it takes to list devices and their links without starting CUDA.
 */
#include "tests/sim/bridge.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* nvml.h is not part of every CUDA installation. */
enum {
    NVML_SUCCESS,
    NVML_ERROR_UNINITIALIZED,
    NVML_ERROR_INVALID_ARGUMENT,
    NVML_ERROR_NO_PERMISSION = 4,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE,
    NVML_ERROR_UNKNOWN = 999
};

typedef struct {
    char short_bus_id[16];
    unsigned domain, bus, slot, device_id, subsystem_id;
    char bus_id[32];
} pci_info_t;

static atomic_int users;
static const char handles[MAX_DEVICES];

#define ENTER(initialized)                                                                         \
    const int injected = onc_sim_fault(__func__, NVML_ERROR_UNKNOWN);                              \
    if (injected || !(initialized)) {                                                              \
        return injected ? injected : NVML_ERROR_UNINITIALIZED;                                     \
    }

ONC_EXPORT int nvmlInit_v2(void)
{
    ENTER(true)
    users++;
    return NVML_SUCCESS;
}

ONC_EXPORT int nvmlShutdown(void)
{
    ENTER(users > 0)
    users--;
    return NVML_SUCCESS;
}

ONC_EXPORT int nvmlDeviceGetCount_v2(unsigned *count)
{
    ENTER(users > 0)
    *count = (unsigned)onc_sim_card_count();
    return NVML_SUCCESS;
}

ONC_EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char **handle)
{
    ENTER(users > 0)
    if (index >= (unsigned)onc_sim_card_count()) {
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    *handle = &handles[index];
    return onc_sim_may_open((int)index) ? NVML_SUCCESS : NVML_ERROR_NO_PERMISSION;
}

ONC_EXPORT int nvmlDeviceGetHandleByUUID(const char *text, const char **handle)
{
    ENTER(users > 0)
    for (int physical = 0; physical < onc_sim_card_count(); physical++) {
        const sim_card_t card = onc_sim_card(physical);
        if (strcmp(card.uuid_text, text) == 0 && onc_sim_may_open(physical)) {
            *handle = &handles[physical];
            return NVML_SUCCESS;
        }
    }
    return NVML_ERROR_NOT_FOUND;
}

ONC_EXPORT int nvmlDeviceGetP2PStatus(const char *one, const char *other, int capability,
                                      int *status)
{
    ENTER(users > 0)
    const int nvlink = 2, ok = 0, not_supported = 5;
    const sim_link_t link = onc_sim_link((int)(one - handles), (int)(other - handles));
    *status = link >= (capability == nvlink ? LINK_NVLINK : LINK_PCIE) ? ok : not_supported;
    return NVML_SUCCESS;
}

ONC_EXPORT int nvmlDeviceGetUUID(const char *handle, char *text, unsigned length)
{
    ENTER(users > 0)
    const sim_card_t card = onc_sim_card((int)(handle - handles));
    const unsigned needed = (unsigned)snprintf(text, length, "%s", card.uuid_text);
    return needed < length ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

ONC_EXPORT int nvmlDeviceGetPciInfo_v3(const char *handle, pci_info_t *pci)
{
    ENTER(users > 0)
    const sim_card_t card = onc_sim_card((int)(handle - handles));
    *pci = (pci_info_t){.domain = card.domain, .bus = card.bus, .slot = card.slot};
    snprintf(pci->short_bus_id, sizeof pci->short_bus_id, "%04X:%02X:%02X.0", (uint16_t)card.domain,
             (uint8_t)card.bus, (uint8_t)card.slot);
    snprintf(pci->bus_id, sizeof pci->bus_id, "%08X:%02X:%02X.0", card.domain, card.bus, card.slot);
    return NVML_SUCCESS;
}
