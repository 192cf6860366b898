#include "collectives/observe/ranges.h"

#include "collectives/observe/call_name.h"

#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t domain;

void ranges_start(void)
{
    if (!domain)
        domain = nvtxDomainCreateA("ompi-nccl");
}

/* Start and end, not push and pop: nonblocking calls overlap, and end on any thread. */
uint64_t range_begin(const observation_t *observation)
{
    nvtxEventAttributes_t attributes = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
        .payload.ullValue = observation->bytes,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = call_name(observation->kind, observation->form),
    };
    return nvtxDomainRangeStartEx(domain, &attributes);
}

void range_end(uint64_t range)
{
    nvtxDomainRangeEnd(domain, range);
}
