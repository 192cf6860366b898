/* What the accelerator's files share: its settings, its messages and the node's roll calls. */
#ifndef ONC_COMPONENT_ACCELERATOR_CUDA_H
#define ONC_COMPONENT_ACCELERATOR_CUDA_H

#include "common/gpu.h"
#include "common/help.h"
#include "component/roll_call.h"

#include <stdio.h>

enum {
    ONC_SELECT_NONE,
    ONC_SELECT_NEAREST
};

typedef struct {
    int verbose;
    int select_device;
    bool ipc;
    bool ipc_without_context;
    int startup_wait;
} onc_accelerator_settings_t;

extern onc_accelerator_settings_t onc_accelerator_settings;

/* The contents of help-accelerator-cuda.txt. */
const char *onc_accelerator_topics(void);

/* Prints a line if the verbose parameter asks for it. */
#define ONC_NOTE(format, ...)                                                                      \
    ((void)(onc_accelerator_settings.verbose > 0 &&                                                \
            fprintf(stderr, "ompi-nccl: %s: " format "\n", onc_hostname(), ##__VA_ARGS__)))

/* Turns the result of a CUDA call into an OPAL status, and explains a failure to the user. */
int onc_status_of(const char *call, CUresult result);

#define ONC_CHECKED(call, ...) onc_status_of(#call, onc_cuda.call(__VA_ARGS__))

/* The roll call of this name among the job's ranks on this node, in this session. */
onc_roll_call_t onc_node_roll_call(const char *name);

/* Arranges for this rank to be given its nearest GPU later in Open MPI's start-up. */
void onc_select_device_soon(void);

#endif
