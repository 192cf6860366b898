/* Collects tasks that do not depend on one another and runs them in as few launches as fit. */
#ifndef ONC_KERNELS_LAUNCHER_H
#define ONC_KERNELS_LAUNCHER_H

#include "collectives/kernels/arguments.h"
#include "collectives/kernels/module.h"

typedef struct {
    onc_gpu_t *gpu;
    onc_stream_t stream;
    const reduction_t *reduction;
    /* The caller may set these three after opening. */
    bool small_pages, writes_to_host;
    unsigned graph_after; /* see replay.h; 0 is never */
    CUresult result;
    unsigned tasks, addresses;
    batch_t batch;
} launcher_t;

/* The GPU's context stays current until launcher_close. Without a reduction, tasks are copies. */
void launcher_open(launcher_t *launcher, onc_gpu_t *gpu, onc_stream_t stream,
                   const reduction_t *reduction);

void launcher_add(launcher_t *launcher, fold_t fold, uint64_t bytes, const uint64_t *sources,
                  unsigned source_count, const uint64_t *targets, unsigned target_count);

void launcher_add_copy(launcher_t *launcher, uint64_t bytes, uint64_t source, uint64_t target);

/* Returns the first error. Unless `flag` is 0, 1 is stored at that device address at the end. */
CUresult launcher_close(launcher_t *launcher, uint64_t flag);

CUresult launch_packing(onc_gpu_t *gpu, onc_stream_t stream, const packing_t *packing);

#endif
