/* Device memory that a kernel works on, beside a host copy of what it should hold. */
#ifndef TEST_UNIT_OPERAND_H
#define TEST_UNIT_OPERAND_H

#include "runtime/cuda/gpu.h"
#include "tests/mpi/support/memory.h"

typedef struct {
    buffer_t allocation;
    char *image;      /* of the whole allocation; random at first */
    char *wanted;     /* the operand within the image */
    uint64_t address; /* and on the device */
} operand_t;

/* Starts the driver. The GPU's context is current. */
onc_gpu_t *operand_gpu(void);

/* Ends where its allocation does, so the simulated driver catches any access beyond it. */
operand_t operand_new(size_t offset, size_t bytes);
void operand_upload(const operand_t *operand);

/* Waits for the GPU, compares the whole allocation with the image, and frees both. */
void operand_check(operand_t *operand, const char *what);

#endif
