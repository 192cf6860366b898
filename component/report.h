/* The accelerator's messages. */
#ifndef ONC_COMPONENT_REPORT_H
#define ONC_COMPONENT_REPORT_H

#include "component/settings.h"
#include "runtime/cuda/driver.h"
#include "runtime/util/help.h"

#include <stdio.h>

/* The contents of help-accelerator-cuda.txt. */
const char *onc_accelerator_topics(void);

/* Prints a line if the verbose parameter asks for it. */
#define ONC_NOTE(format, ...)                                                                      \
    ((void)(onc_accelerator_settings.verbose > 0 &&                                                \
            fprintf(stderr, "ompi-nccl: %s: " format "\n", onc_hostname(), ##__VA_ARGS__)))

/* Turns the result of a CUDA call into an OPAL status, and explains a failure to the user. */
int onc_status_of(const char *call, CUresult result);

#endif
