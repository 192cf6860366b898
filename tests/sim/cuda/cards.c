/* The machine's devices. Every process sees the same ones. */
#include "tests/sim/cuda/core.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_BUS = 0x10
};

int onc_sim_card_count(void)
{
    return (int)sim_setting("ONC_SIM_DEVICES", 1, MAX_DEVICES);
}

/* UUIDs differ early, so that a short prefix names one. */
static void set_uuid(sim_card_t *card, int physical)
{
    static const CUuuid first = {{0x51, 0x30, 0, 0, 's', 'i', 'm', 'u', 'l', 'a', 't', 'e', 'd'}};
    card->uuid = first;
    card->uuid.bytes[3] = (char)physical;
    char *text = stpcpy(card->uuid_text, "GPU");
    for (size_t i = 0; i < sizeof first.bytes; i++) {
        const bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, "%s%02x", dash ? "-" : "", (unsigned char)card->uuid.bytes[i]);
    }
}

static void read_bus_id(sim_card_t *card, const char *list, int physical)
{
    for (int skipped = 0; list && skipped < physical; skipped++) {
        list = strchr(list, ',');
        list = list ? list + 1 : NULL;
    }
    unsigned domain, bus, slot;
    /* NOLINTNEXTLINE(cert-err34-c): the widths rule out overflow */
    if (!list || sscanf(list, "%8x:%2x:%2x", &domain, &bus, &slot) != 3) {
        onc_sim_abort("ONC_SIM_BUS_IDS needs an id such as 0000:3b:00.0 for each device");
    }
    card->domain = (int)domain;
    card->bus = (int)bus;
    card->slot = (int)slot;
}

sim_card_t onc_sim_card(int physical)
{
    sim_card_t card = {.bus = FIRST_BUS + physical};
    set_uuid(&card, physical);
    const char *bus_ids = getenv("ONC_SIM_BUS_IDS");
    if (bus_ids) {
        read_bus_id(&card, bus_ids, physical);
    }
    return card;
}

sim_link_t onc_sim_link(int physical, int other)
{
    const int apart = (int)sim_setting("ONC_SIM_APART", -1, MAX_DEVICES);
    if (physical == apart || other == apart) {
        return LINK_NONE;
    }
    const int island = (int)sim_setting("ONC_SIM_NVLINK", 0, MAX_DEVICES);
    return island > 0 && physical / island == other / island ? LINK_NVLINK : LINK_PCIE;
}

bool onc_sim_may_open(int physical)
{
    const int only = (int)sim_setting("ONC_SIM_CGROUP", -1, MAX_DEVICES);
    return only < 0 || only == physical;
}

/* CUDA Driver API, cuDeviceCanAccessPeer and cuCtxEnablePeerAccess. */
bool sim_reaches(int physical, int owner)
{
    return physical == owner ||
           (onc_sim_may_open(owner) && onc_sim_link(physical, owner) != LINK_NONE);
}
