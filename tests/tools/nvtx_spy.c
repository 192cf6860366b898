/* Stands in for Nsight: NVTX loads it by NVTX_INJECTION64_PATH, and it prints each range. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <inttypes.h>
#include <stdio.h>

static nvtxDomainHandle_t create_domain(const char *name)
{
    static char domain;
    printf("nvtx domain %s\n", name);
    return (nvtxDomainHandle_t)&domain;
}

static nvtxRangeId_t start_range(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *range)
{
    (void)domain;
    static _Atomic nvtxRangeId_t ranges;
    nvtxRangeId_t id = ++ranges;
    printf("nvtx start %" PRIu64 " %s %" PRIu64 "\n", id, range->message.ascii,
           range->payload.ullValue);
    return id;
}

static void end_range(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    (void)domain;
    printf("nvtx end %" PRIu64 "\n", id);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable slots;
    unsigned count;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &slots, &count))
        return 0;
    *slots[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *slots[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start_range;
    *slots[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end_range;
    return 1;
}
