/* Calls every entry of the accelerator module as Open MPI would. */
#include "ompi_config.h"

#include "opal/constants.h"
#include "opal/mca/accelerator/accelerator.h"

#include "tests/mpi/support/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ANY MCA_ACCELERATOR_NO_DEVICE_ID
#define UNSPECIFIED MCA_ACCELERATOR_TRANSFER_UNSPEC
#define GIVES(wanted, call) CHECK(opal_accelerator.call == (wanted), "%s is not %s", #call, #wanted)
#define WORKS(call) GIVES(OPAL_SUCCESS, call)

#if OMPI_MAJOR_VERSION >= 6
#define create_event(device, event) create_event(device, event, false)
#endif

static void classifies_memory(void)
{
    int device;
    uint64_t flags;
    for (memory_t kind = 0; kind < MEMORY_KINDS; kind++) {
        buffer_t buffer = buffer_new(kind, 64 * KIB);
        bool on_device = memory_is_device(kind);
        test_note("%s memory", memory_name(kind));
        GIVES(on_device, check_addr(buffer.data + buffer.bytes - 1, &device, &flags));
        CHECK(device == (on_device ? gpu_device() : ANY), "the device is %d", device);
        CHECK(flags == (kind == MEMORY_MANAGED ? MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY : 0U),
              "the flags are %d", (int)flags);
        buffer_free(&buffer);
    }
    GIVES(0, check_addr(&device, &device, &flags));
    GIVES(0, check_addr(MPI_BOTTOM, &device, &flags));
}

static void copies_between_all_kinds(void)
{
    for (int pair = 0; pair < MEMORY_KINDS * MEMORY_KINDS; pair++) {
        buffer_t from = buffer_new(pair / MEMORY_KINDS, 100 * KIB);
        buffer_t to = buffer_new(pair % MEMORY_KINDS, from.bytes);
        buffer_set_ramp(&from, pair, 3);
        CUcontext context, left;
        CU(cuCtxPopCurrent(&context));
        WORKS(mem_copy(ANY, ANY, to.data, from.data, from.bytes, UNSPECIFIED));
        CU(cuCtxGetCurrent(&left));
        CHECK(left == NULL, "a thread without a context was given one");
        CU(cuCtxPushCurrent(context));
        buffer_check_ramp(&to, pair, 3);
        buffer_free(&from);
        buffer_free(&to);
    }
    WORKS(mem_copy(ANY, ANY, NULL, NULL, 0, UNSPECIFIED));
    GIVES(OPAL_ERR_BAD_PARAM, mem_copy(ANY, ANY, NULL, NULL, 1, UNSPECIFIED));
}

static void moves_overlapping_ranges(void)
{
    static const size_t ranges[][3] = {
        {0, 5, 3 * MIB + 1}, {7, 0, 3 * MIB + 1}, {1, 0, 2}, {0, 2 * MIB, MIB}, {9, 9, 100}};
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 4 * MIB);
    char *wanted = test_allocate(buffer.bytes, 1), *found = test_allocate(buffer.bytes, 1);
    for (int i = 0; i < LENGTH(ranges); i++) {
        size_t to = ranges[i][0], from = ranges[i][1], bytes = ranges[i][2];
        random_fill(i + 1, wanted, buffer.bytes);
        buffer_write(&buffer, 0, wanted, buffer.bytes);
        WORKS(mem_move(ANY, ANY, buffer.data + to, buffer.data + from, bytes, UNSPECIFIED));
        memmove(wanted + to, wanted + from, bytes);
        buffer_read(&buffer, 0, found, buffer.bytes);
        CHECK(memcmp(found, wanted, buffer.bytes) == 0, "move %d differs from memmove", i);
    }
    free(wanted);
    free(found);
    buffer_free(&buffer);
}

static void copy_and_await(opal_accelerator_stream_t *stream, opal_accelerator_event_t *event)
{
    buffer_t from = buffer_new(MEMORY_DEVICE, MIB), to = buffer_new(MEMORY_PINNED, MIB);
    buffer_set_ramp(&from, 11, 2);
    WORKS(mem_copy_async(ANY, ANY, to.data, from.data, MIB, stream, UNSPECIFIED));
    WORKS(record_event(ANY, event, stream));
    int status;
    do {
        status = opal_accelerator.query_event(ANY, event);
    } while (status == OPAL_ERR_RESOURCE_BUSY);
    CHECK(status == OPAL_SUCCESS, "query_event gave %d", status);
    buffer_check_ramp(&to, 11, 2);
    buffer_free(&from);
    buffer_free(&to);
}

static void streams_outlive_contexts(void)
{
    opal_accelerator_stream_t *stream;
    opal_accelerator_event_t *event;
    WORKS(create_stream(ANY, &stream));
    WORKS(create_event(ANY, &event));
    WORKS(query_event(ANY, event));
    WORKS(record_event(ANY, event, stream));
    int devices;
    CU(cuDeviceGetCount(&devices));
    for (int device = devices - 1; device >= 0; device--) {
        gpu_use(device);
        copy_and_await(stream, event);
    }
    gpu_reset();
    WORKS(query_event(ANY, event));
    gpu_start();
    copy_and_await(stream, event);
    gpu_reset();
    OBJ_RELEASE(event);
    OBJ_RELEASE(stream);
    gpu_start();
}

static opal_accelerator_buffer_id_t inspect_new_allocation(void)
{
    void *memory, *base;
    size_t bytes;
    opal_accelerator_buffer_id_t id, inner_id;
    WORKS(mem_alloc(ANY, &memory, 2 * MIB));
    WORKS(get_address_range(ANY, (char *)memory + 99, &base, &bytes));
    CHECK(base == memory && bytes == 2 * MIB, "the range has %zu bytes at %p", bytes, base);
    WORKS(get_buffer_id(ANY, memory, &id));
    WORKS(get_buffer_id(ANY, (char *)memory + 99, &inner_id));
    CHECK(id == inner_id, "one allocation has two ids");
    WORKS(mem_release(ANY, memory));
    int device;
    uint64_t flags;
    GIVES(0, check_addr(memory, &device, &flags));
    return id;
}

static void allocates(void)
{
    opal_accelerator_buffer_id_t first = inspect_new_allocation();
    CHECK(inspect_new_allocation() != first, "a buffer id was reused");
    WORKS(mem_release(ANY, NULL));
}

static bool is_pinned(const void *address)
{
    unsigned type = 0;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    CU(cuPointerGetAttributes(1, &attribute, (void *[]){&type}, device_address(address)));
    return type == CU_MEMORYTYPE_HOST;
}

static void registers_host_memory(void)
{
    char *memory = aligned_alloc(64 * KIB, MIB);
    WORKS(host_unregister(ANY, memory));
    WORKS(host_register(ANY, memory, MIB));
    CHECK(is_pinned(memory), "registered memory is not pinned");
    GIVES(OPAL_ERROR, host_register(ANY, memory, MIB));
    WORKS(host_unregister(ANY, memory));
    CHECK(!is_pinned(memory), "unregistered memory is pinned");
    WORKS(host_register(ANY, memory, MIB));
    gpu_reset();
    WORKS(host_unregister(ANY, memory));
    gpu_start();
    free(memory);
}

static void describes_devices(void)
{
    int device, devices, access, wanted_access;
    WORKS(get_device(&device));
    CHECK(device == gpu_device(), "the device is %d", device);
    opal_accelerator_pci_attr_t pci;
    char found[32], wanted[32];
    WORKS(get_device_pci_attr(device, &pci));
    snprintf(found, sizeof found, "%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id, pci.device_id,
             pci.function_id);
    CU(cuDeviceGetPCIBusId(wanted, sizeof wanted, device));
    CHECK(strcasecmp(found, wanted) == 0, "the bus id is %s, not %s", found, wanted);
    CU(cuDeviceGetCount(&devices));
    WORKS(device_can_access_peer(&access, device, devices - 1));
    CU(cuDeviceCanAccessPeer(&wanted_access, device, devices - 1));
    CHECK(access == wanted_access, "peer access is %d", access);
    GIVES(OPAL_ERROR, device_can_access_peer(&access, device, devices));
}

#if OMPI_MAJOR_VERSION >= 6
static void works_in_order_of(opal_accelerator_stream_t *stream)
{
    buffer_t from = buffer_new(MEMORY_PINNED, MIB), to = buffer_new(MEMORY_PINNED, MIB);
    char *middle;
    opal_accelerator_event_t *event;
    WORKS(create_event(ANY, &event));
    WORKS(mem_alloc_stream(ANY, (void **)&middle, MIB + 4, stream));
    for (uint32_t by_event = 0; by_event < 2; by_event++) {
        buffer_set_ramp(&from, by_event, 3);
        WORKS(mem_copy_async(ANY, ANY, middle, from.data, MIB, stream, UNSPECIFIED));
        WORKS(mem_move_async(ANY, ANY, middle + 4, middle, MIB, stream, UNSPECIFIED));
        WORKS(mem_copy_async(ANY, ANY, to.data, middle + 4, MIB, stream, UNSPECIFIED));
        if (by_event) {
            WORKS(record_event(ANY, event, stream));
            WORKS(wait_event(ANY, event, MCA_ACCELERATOR_STREAM_DEFAULT));
        }
        WORKS(sync_stream(by_event ? MCA_ACCELERATOR_STREAM_DEFAULT : stream));
        CHECK(memcmp(from.data, to.data, MIB) == 0, "the copies had not finished");
    }
    WORKS(mem_release_stream(ANY, middle, stream));
    OBJ_RELEASE(event);
    buffer_free(&from);
    buffer_free(&to);
}

static void has_entries_of_release_6(void)
{
    opal_accelerator_stream_t *stream;
    WORKS(create_stream(ANY, &stream));
    works_in_order_of(stream);
    works_in_order_of(MCA_ACCELERATOR_STREAM_DEFAULT);
    OBJ_RELEASE(stream);

    int devices, wanted;
    float bandwidth;
    WORKS(num_devices(&devices));
    CU(cuDeviceGetCount(&wanted));
    CHECK(devices == wanted, "%d devices, not %d", devices, wanted);
    WORKS(get_mem_bw(gpu_device(), &bandwidth));
    CHECK(bandwidth > 100 && bandwidth < 100000, "the memory moves %g GB/s", bandwidth);
    GIVES(false, is_ipc_enabled());
}
#endif

/* The runner checks what is printed. */
static void explains_failures(void)
{
    void *memory;
    GIVES(OPAL_ERR_OUT_OF_RESOURCE, mem_alloc(ANY, &memory, (size_t)1 << 42));
    GIVES(OPAL_ERROR, mem_release(ANY, &memory));
    gpu_reset();
    GIVES(OPAL_ERROR, mem_alloc(ANY, &memory, 16));
    unsigned flags;
    int active;
    CU(cuDevicePrimaryCtxGetState(gpu_device(), &flags, &active));
    CHECK(!active, "the accelerator created a context");
    gpu_start();
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"classify", classifies_memory},
        {"copy", copies_between_all_kinds},
        {"move", moves_overlapping_ranges},
        {"streams", streams_outlive_contexts},
        {"allocate", allocates},
        {"register", registers_host_memory},
        {"devices", describes_devices},
        {"failures", explains_failures},
#if OMPI_MAJOR_VERSION >= 6
        {"release-6", has_entries_of_release_6},
#endif
    };
    return test_main(argc, argv, cases, LENGTH(cases));
}
