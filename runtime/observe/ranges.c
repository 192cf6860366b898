#include "runtime/observe/ranges.h"

#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t domain;

void ranges_start(void)
{
    if (!domain)
        domain = nvtxDomainCreateA("ompi-nccl");
}

/* NVTX's push and pop would not do, because nonblocking calls overlap and end on any thread. */
uint64_t range_begin(const observation_t *observation)
{
    nvtxEventAttributes_t attributes = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
        .payload.ullValue = observation->bytes,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = observation->name,
    };
    return nvtxDomainRangeStartEx(domain, &attributes);
}

void range_end(uint64_t range)
{
    nvtxDomainRangeEnd(domain, range);
}
