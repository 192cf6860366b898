/*
 * Chooses who waits for the default stream: the host, or the stream that runs the collective.
 *
 * Asking whether a stream is idle is cheap only after cuCtxSynchronize. Otherwise the driver reads
 * a register of the GPU, which takes over a microsecond and serves one process at a time. A leader
 * is always in that state, so where it can it has its own stream wait, and does not ask.
 */
#ifndef ONC_ENGINE_STREAM_ORDER_H
#define ONC_ENGINE_STREAM_ORDER_H

#include "collectives/engine/state.h"

/* At the start of a call with device buffers. It may leave the wait deferred. */
CUresult stream_order_begin(operation_t *op);

/* Ends a deferral on a leader that has not launched when its call returns. */
CUresult stream_order_settle(operation_t *op);

#endif
