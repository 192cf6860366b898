/* What the simulated NCCL and NVML need from the simulated driver beyond cuda.h. */
#ifndef ONC_SIM_BRIDGE_H
#define ONC_SIM_BRIDGE_H

#include "runtime/util/export.h"
#include "tests/sim/sim.h"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <stdbool.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum {
    MAX_DEVICES = 16
};

/* A device as the machine has it, whatever CUDA_VISIBLE_DEVICES says. */
typedef struct {
    CUuuid uuid;
    char uuid_text[48];
    int domain, bus, slot;
} sim_card_t;

ONC_EXPORT int onc_sim_card_count(void);
ONC_EXPORT sim_card_t onc_sim_card(int physical);

typedef enum {
    LINK_NONE,
    LINK_PCIE,
    LINK_NVLINK
} sim_link_t;

/* What joins two different cards. */
ONC_EXPORT sim_link_t onc_sim_link(int physical, int other);

/* False for a card that this process's device cgroup keeps it from opening. */
ONC_EXPORT bool onc_sim_may_open(int physical);

/* A piece of stream work. Both functions run without the driver's lock, and may be NULL. */
typedef struct {
    CUresult (*run)(CUcontext context, void *data); /* an error sticks; skipped once one has */
    void (*release)(void *data);
    void *data;
} sim_task_t;

/* An NCCL communicator's hold on the primary context of a device. */
typedef struct {
    CUcontext context;
    uint32_t context_serial;
    int device;
    CUuuid uuid;
    CUdeviceptr memory;
} sim_lease_t;

ONC_EXPORT void onc_sim_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For misuse that is undefined or hangs on hardware. */
ONC_EXPORT void onc_sim_abort(const char *format, ...)
    __attribute__((noreturn, format(printf, 1, 2)));

ONC_EXPORT void *onc_sim_calloc(size_t bytes) __attribute__((returns_nonnull));
ONC_EXPORT void onc_sim_count(sim_counter_t counter, int64_t change);

/* Counts a call. Returns the error injected into it, or 0. */
ONC_EXPORT int onc_sim_fault(const char *call, int usual_error);

/* Of the calling thread's device, or else the first. */
ONC_EXPORT CUresult onc_sim_lease(sim_lease_t *lease, size_t bytes);
ONC_EXPORT CUresult onc_sim_lease_end(const sim_lease_t *lease);

/* Does what cudaSetDevice does, and checks that the stream is one of that context's. */
ONC_EXPORT CUresult onc_sim_lease_use(const sim_lease_t *lease, CUstream stream);

/* Such tasks run one at a time, in the order of these calls, whatever their streams. */
ONC_EXPORT CUresult onc_sim_enqueue_serial(const sim_lease_t *lease, CUstream stream,
                                           sim_task_t task);

/* For running tasks: whether the context has failed or is being destroyed. */
ONC_EXPORT bool onc_sim_cancelled(CUcontext context);

/* For running tasks: where the CPU finds a range that the context's kernels may touch; otherwise
 * NULL, with a message. A NULL context stands for the copy engines, which reach every context. */
ONC_EXPORT void *onc_sim_reach(CUcontext context, uint64_t address, size_t bytes, const char *who);

#endif
