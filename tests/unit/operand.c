#include "tests/unit/operand.h"

#include "tests/unit/unit.h"

#include <stdlib.h>

onc_gpu_t *operand_gpu(void)
{
    onc_gpu_t *gpu = NULL;
    ck_assert(onc_driver_load());
    gpu_start();
    CU(onc_gpu_current(&gpu));
    return gpu;
}

operand_t operand_new(size_t offset, size_t bytes)
{
    static uint64_t seed;
    operand_t operand = {.allocation = buffer_new(MEMORY_DEVICE, offset + bytes),
                         .image = test_allocate(offset + bytes, 1)};
    operand.wanted = operand.image + offset;
    operand.address = device_address(operand.allocation.data) + offset;
    random_fill(++seed, operand.image, offset + bytes);
    operand_upload(&operand);
    return operand;
}

void operand_upload(const operand_t *operand)
{
    buffer_write(&operand->allocation, 0, operand->image, operand->allocation.bytes);
}

void operand_check(operand_t *operand, const char *what)
{
    size_t bytes = operand->allocation.bytes, same = 0;
    char *found = test_allocate(bytes, 1);
    CU(cuCtxSynchronize());
    buffer_read(&operand->allocation, 0, found, bytes);
    while (same < bytes && found[same] == operand->image[same]) {
        same++;
    }
    ck_assert_msg(same == bytes, "%s: byte %td differs", what,
                  operand->image + same - operand->wanted);
    free(found);
    free(operand->image);
    buffer_free(&operand->allocation);
}
