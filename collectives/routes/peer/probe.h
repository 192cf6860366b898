/*
 * The memory with which one GPU tests all its pairs. It writes a pattern to each other GPU and
 * reads one from it, by the kernel and the fences that collectives use.
 */
#ifndef ONC_ROUTES_PEER_PROBE_H
#define ONC_ROUTES_PEER_PROBE_H

#include "collectives/agree/node.h"

/* The GPU's context is current for these three. Free `*probe` unless it is 0. */
CUresult probe_make(const node_t *node, onc_gpu_t *gpu, CUdeviceptr *probe);

/* The node's control block has every launcher's probe mapped, as its input. */
CUresult probe_launch(const node_t *node, onc_gpu_t *gpu);

/* Once all launches have ended. */
CUresult probe_compare(const node_t *node, onc_gpu_t *gpu, CUdeviceptr probe, bool *matches);

void probe_free(onc_gpu_t *gpu, CUdeviceptr probe);

#endif
