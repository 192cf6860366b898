/* The accelerator's messages. */
#include "component/entries.h"

#include <stdarg.h>
#include <stdio.h>

ONC_EMBED(accelerator_topics, "component/help-accelerator-cuda.txt");

const char *onc_accelerator_topics(void)
{
    return accelerator_topics;
}

void onc_note(const char *format, ...)
{
    if (onc_accelerator_settings.verbose == 0) {
        return;
    }
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "ompi-nccl: %s: %s\n", onc_hostname(), text);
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
             onc_hostname());
    return result == CUDA_ERROR_OUT_OF_MEMORY ? OPAL_ERR_OUT_OF_RESOURCE : OPAL_ERROR;
}
