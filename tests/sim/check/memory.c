/* Every kind of memory, and sharing it between processes. */
#include "tests/sim/check/support.h"

#include <signal.h>

static const unsigned poison = SIM_POISON_BYTE * 0x01010101U;

static uint64_t attribute_of(CUdeviceptr address, CUpointer_attribute attribute)
{
    uint64_t value = 0;
    OK(cuPointerGetAttributes(1, &attribute, (void *[]){&value}, address));
    return value;
}

static void expect_no_export(CUdeviceptr address)
{
    CUipcMemHandle handle;
    GIVES(cuIpcGetMemHandle(&handle, address), CUDA_ERROR_INVALID_VALUE);
    ck_assert(!attribute_of(address, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE));
}

FATAL_TEST(the_cpu_cannot_read_device_memory, SIGSEGV, "")
{
    start_cuda(0);
    (void)*(volatile char *)new_words(1, 0);
}

TEST(a_freed_address_comes_back_poisoned_with_a_new_id)
{
    start_cuda(0);
    const CUdeviceptr buffer = new_words(4, 7);
    const uint64_t id = attribute_of(buffer, CU_POINTER_ATTRIBUTE_BUFFER_ID);
    OK(cuMemFree(buffer));
    ck_assert_uint_eq(new_buffer(16), buffer);
    ck_assert_uint_eq(word_at(buffer), poison);
    OK(cuCtxSetCurrent(NULL));
    ck_assert_uint_gt(attribute_of(buffer, CU_POINTER_ATTRIBUTE_BUFFER_ID), id);
    ck_assert_uint_eq(attribute_of(buffer + 15, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR), buffer);
    ck_assert_uint_eq(attribute_of(buffer + 16, CU_POINTER_ATTRIBUTE_MEMORY_TYPE), 0);
}

TEST(large_buffers_cost_only_what_is_touched)
{
    start_cuda(0);
    const size_t bytes = 60000 * MIB;
    CUdeviceptr buffer = new_buffer(bytes);
    ck_assert_uint_eq(word_at(buffer + bytes - 4), poison);
    GIVES(cuMemAlloc(&buffer, bytes), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(copies_stay_inside_their_allocations)
{
    static char host[32];
    start_cuda(0);
    const CUdeviceptr buffer = new_buffer(16);
    GIVES(cuMemcpyHtoD(buffer + 1, host, 16), CUDA_ERROR_INVALID_VALUE);
    GIVES(cuMemsetD8(buffer, 0, 17), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemHostRegister(host, 8, 0));
    GIVES(cuMemHostRegister(host + 7, 8, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    GIVES(cuMemcpyDtoH(host, buffer, 16), CUDA_ERROR_INVALID_VALUE);
}

TEST(pitched_copies_skip_the_gaps)
{
    start_cuda(0);
    const unsigned host[] = {1, 2};
    const CUDA_MEMCPY2D shape = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                                 .srcHost = host,
                                 .srcPitch = 4,
                                 .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                 .dstDevice = new_buffer(12),
                                 .dstPitch = 8,
                                 .WidthInBytes = 4,
                                 .Height = 2};
    OK(cuMemcpy2DAsync(&shape, NULL));
    ck_assert_uint_eq(word_at(shape.dstDevice + 4), poison);
    ck_assert_uint_eq(word_at(shape.dstDevice + 8), 2);
}

TEST(pool_and_managed_memory_cannot_be_exported)
{
    start_cuda(0);
    CUdeviceptr pooled, managed;
    OK(cuMemAllocAsync(&pooled, 4, NULL));
    OK(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
    expect_no_export(pooled);
    expect_no_export(managed);
    ck_assert(!attribute_of(pooled, CU_POINTER_ATTRIBUTE_CONTEXT));
    ck_assert(attribute_of(managed, CU_POINTER_ATTRIBUTE_IS_MANAGED));
    ck_assert_uint_eq(*(unsigned *)managed, poison);
    OK(cuMemFreeAsync(pooled, NULL));
    OK(cuMemFree(managed));
    COUNTS(SIM_DEVICE_BYTES, 0);
}

TEST(one_virtual_buffer_spans_several_mappings)
{
    start_cuda(0);
    const size_t piece = 2 * MIB;
    const CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location = access.location};
    CUdeviceptr buffer;
    OK(cuMemAddressReserve(&buffer, 3 * piece, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        OK(cuMemCreate(&handle, piece, &properties, 0));
        OK(cuMemMap(buffer + i * piece, piece, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    GIVES(cuMemsetD8(buffer, 1, 1), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemSetAccess(buffer, 2 * piece, &access, 1));
    GIVES(cuMemsetD8(buffer, 1, 2 * piece + 1), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemsetD8(buffer, 1, 2 * piece));
    ck_assert_uint_eq(word_at(buffer + piece - 2), 0x01010101);
    ck_assert(!attribute_of(buffer, CU_POINTER_ATTRIBUTE_CONTEXT));
    expect_no_export(buffer);
    OK(cuMemUnmap(buffer, 2 * piece));
    OK(cuMemAddressFree(buffer, 3 * piece));
    ck_assert_uint_eq(used_bytes(), 0);
}

static void export_then_free(void)
{
    CUdeviceptr buffer = new_words(MIB, 7), mapped;
    CUipcMemHandle handle;
    OK(cuIpcGetMemHandle(&handle, buffer));
    GIVES(cuIpcOpenMemHandle(&mapped, handle, 1), CUDA_ERROR_INVALID_CONTEXT);
    share_from_first_rank(&handle, sizeof handle);
    barrier();
    ck_assert_uint_eq(word_at(buffer), 8);
    OK(cuMemFree(buffer));
    ck_assert_uint_eq(used_bytes(), 4 * MIB);
    barrier();
}

static void import_twice(void)
{
    CUipcMemHandle handle;
    CUdeviceptr first, second;
    share_from_first_rank(&handle, sizeof handle);
    OK(cuIpcOpenMemHandle(&first, handle, 1));
    OK(cuIpcOpenMemHandle(&second, handle, 1));
    ck_assert_uint_eq(first, second);
    OK(cuIpcCloseMemHandle(second));
    COUNTS(SIM_LIVE_MAPPINGS, 1);
    OK(cuMemsetD32(first, word_at(first) + 1, 1));
    OK(cuCtxSynchronize());
    barrier();
    barrier();
    OK(cuIpcCloseMemHandle(first));
    ck_assert_uint_eq(used_bytes(), 0);
    GIVES(cuIpcOpenMemHandle(&first, handle, 1), CUDA_ERROR_INVALID_VALUE);
}

PARALLEL_TEST(freed_memory_is_held_while_a_peer_maps_it, 2)
{
    start_cuda(0);
    (rank == 0 ? export_then_free : import_twice)();
}
