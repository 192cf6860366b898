#include "component/report.h"

#include "opal/constants.h"

ONC_EMBED(accelerator_topics, "component/help-accelerator-cuda.txt");

const char *onc_accelerator_topics(void)
{
    return accelerator_topics;
}

static const char *topic_of(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return "out of memory";
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
        return "no context";
    default:
        return "call failed";
    }
}

int onc_status_of(const char *call, CUresult result)
{
    if (result == CUDA_SUCCESS) {
        return OPAL_SUCCESS;
    }
    onc_help(accelerator_topics, topic_of(result), call, onc_cuda_error_name(result),
             onc_hostname(), onc_cuda_failure(result));
    return result == CUDA_ERROR_OUT_OF_MEMORY ? OPAL_ERR_OUT_OF_RESOURCE : OPAL_ERROR;
}
