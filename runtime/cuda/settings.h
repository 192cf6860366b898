/* How all plug-ins treat the application's GPU work. */
#ifndef ONC_RUNTIME_CUDA_SETTINGS_H
#define ONC_RUNTIME_CUDA_SETTINGS_H

#include "runtime/util/export.h"

#include <stdbool.h>

enum {
    ONC_WAIT_FOR_NONE,
    ONC_WAIT_FOR_LEGACY,
    ONC_WAIT_FOR_CONTEXT
};

typedef struct {
    int wait_for;
    bool hooks;
    bool ipc;
} onc_cuda_settings_t;

ONC_EXPORT extern onc_cuda_settings_t onc_cuda_settings;

/* Every plug-in calls this with its own parameters, since it may be the only one loaded. */
ONC_EXPORT void onc_cuda_settings_register(void);

#endif
