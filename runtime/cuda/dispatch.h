/*
 * Each function that libcuda exports is a short wrapper, which calls the real one through a table
 * of pointers in the driver's writable data. Every caller passes through that table: a static CUDA
 * runtime, cuGetProcAddress, and UCX after it has patched the wrapper's first instructions.
 */
#ifndef ONC_RUNTIME_CUDA_DISPATCH_H
#define ONC_RUNTIME_CUDA_DISPATCH_H

#include "runtime/util/export.h"

/* The entry of that table which an exported function uses. NULL if it is no such wrapper. */
ONC_EXPORT void **onc_dispatch_slot(const void *function);

#endif
