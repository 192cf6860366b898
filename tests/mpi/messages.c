/* What device messages promise, between ranks 0 and 1. CUDA starts after MPI_Init.
 * --staged: messages must be right although they cannot stay on the GPU. */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/errors.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/memory.h"
#include "tests/mpi/support/outside.h"
#include "tests/sim/sim.h"

#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define OTHER (1 - world_rank)

static const size_t sizes[] = {16, 2 * KIB, 40 * KIB, MIB + 4 * KIB};

static void swap(const buffer_t *sent, const buffer_t *received, int peer, int tag)
{
    MPI_Sendrecv(sent->data, (int)sent->bytes, MPI_BYTE, peer, tag, received->data,
                 (int)received->bytes, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE);
}

static void check_direct(size_t before, size_t wanted)
{
    size_t made = plugin_level("direct_calls") - before;
    CHECK(made == (option_number("staged", 0) ? 0 : wanted), "%zu of %zu sends were direct", made,
          wanted);
}

/* Every other word. */
static MPI_Datatype alternate_words(size_t words)
{
    MPI_Datatype type;
    MPI_Type_vector((int)words, 1, 2, MPI_UINT32_T, &type);
    MPI_Type_commit(&type);
    return type;
}

static void stay_on_gpu(void)
{
    for (int step = 0; step < 4 * (MEMORY_MANAGED + 1); step++) {
        memory_t kind = (memory_t)(step / 4);
        int peer = step % 2 == 0 ? OTHER : world_rank;
        size_t bytes = sizes[2 + step / 2 % 2];
        test_note("%zu bytes of %s memory to rank %d", bytes, memory_name(kind), peer);
        buffer_t sent = buffer_new(kind, bytes), received = buffer_new(kind, bytes);
        size_t before = plugin_level("direct_calls");
        for (uint32_t i = 0; i < 4; i++) {
            buffer_set_ramp(&sent, 10 * i + world_rank, 1);
            swap(&sent, &received, peer, 0);
            buffer_check_ramp(&received, 10 * i + peer, 1);
        }
        check_direct(before, 4);
        buffer_free(&sent);
        buffer_free(&received);
    }
}

/*
 * The sender makes no MPI call between its MPI_Isend and the end of the receives. A receiver that
 * the scheduler interrupts launches more often, so one pass has to show it.
 */
static void small_ones_are_fetched_together(void)
{
    enum {
        MESSAGES = 12,
        BYTES = 512
    };
    MPI_Win window;
    _Atomic int *received = shared_counter(&window);
    buffer_t buffer = buffer_new(MEMORY_DEVICE, (size_t)MESSAGES * BYTES);
    /* The first messages go through the host, for which libfabric needs their sender. */
    for (int i = 0; i < 4; i++) {
        MPI_Sendrecv(buffer.data, BYTES, MPI_BYTE, OTHER, 0, buffer.data + BYTES, BYTES, MPI_BYTE,
                     OTHER, 0, WORLD, MPI_STATUS_IGNORE);
    }
    for (int pass = 1, together = 0; !together; pass++) {
        CHECK(pass <= 200, "the messages never shared one launch");
        MPI_Request requests[MESSAGES];
        buffer_set_ramp(&buffer, world_rank == 0 ? pass : 0, 1);
        size_t before = plugin_level("direct_calls");
        MPI_Barrier(WORLD);
        for (size_t i = 0; world_rank == 0 && i < MESSAGES; i++) {
            MPI_Isend(buffer.data + i * BYTES, BYTES, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        }
        usleep(world_rank == 0 ? 5000 : 0);
        *received += world_rank == 0;
        await(received, 2 * pass - world_rank);
        uint64_t launches = sim_control() != NULL ? sim_control()->calls("cuLaunchKernel") : 0;
        if (world_rank == 1) {
            MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        }
        for (size_t i = 0; world_rank == 1 && i < MESSAGES; i++) {
            MPI_Irecv(buffer.data + i * BYTES, BYTES, MPI_BYTE, 0, 0, WORLD, &requests[i]);
        }
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
        *received += world_rank == 1;
        buffer_check_ramp(&buffer, pass, 1);
        if (world_rank == 0) {
            together = plugin_level("direct_calls") - before == MESSAGES;
        } else {
            together =
                sim_control() == NULL || sim_control()->calls("cuLaunchKernel") == launches + 1;
        }
        MPI_Allreduce(MPI_IN_PLACE, &together, 1, MPI_INT, MPI_LAND, WORLD);
    }
    buffer_free(&buffer);
    MPI_Win_free(&window);
}

/* Programs rely on small sends completing before their receives are posted. */
static void small_sends_need_no_receive(void)
{
    buffer_t sent = buffer_new(MEMORY_DEVICE, 800), received = buffer_new(MEMORY_DEVICE, 800);
    for (int peer = 0; peer < 2; peer++) {
        int to = peer == 0 ? OTHER : world_rank;
        for (uint32_t i = 0; i < 40; i++) {
            buffer_set_ramp(&sent, i, 1);
            MPI_Send(sent.data, 800, MPI_BYTE, to, 0, WORLD);
        }
        for (uint32_t i = 0; i < 40; i++) {
            MPI_Recv(received.data, 800, MPI_BYTE, to, 0, WORLD, MPI_STATUS_IGNORE);
            buffer_check_ramp(&received, i, 1);
        }
    }
    buffer_free(&sent);
    buffer_free(&received);
}

/* A receiver that has begun to fetch a small message may then stay out of MPI for long. */
static void small_sends_outlast_receivers_call(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 16);
    MPI_Win window;
    _Atomic int *step = shared_counter(&window);
    for (int pass = 1; pass <= 8; pass++) {
        MPI_Request request;
        int done = 0;
        buffer_set_ramp(&buffer, world_rank == 0 ? pass : 0, 1);
        if (world_rank == 0) {
            MPI_Isend(buffer.data, 16, MPI_BYTE, 1, 0, WORLD, &request);
            ++*step;
            await(step, 3 * pass - 1);
        } else {
            await(step, 3 * pass - 2);
            MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Irecv(buffer.data, 16, MPI_BYTE, 0, 0, WORLD, &request);
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            ++*step;
            await(step, 3 * pass);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        *step += world_rank == 0;
        buffer_check_ramp(&buffer, pass, 1);
        MPI_Barrier(WORLD);
    }
    MPI_Win_free(&window);
    buffer_free(&buffer);
}

/* hold_start fails the test if a call waits for the kernel. Nothing is freed meanwhile, since a
 * peer that begins to unmap just before the kernel starts does wait for it. */
static void start_beside_busy_stream(void)
{
    hold_t *hold = hold_new();
    buffer_t buffers[2 * LENGTH(sizes)][2];
    for (int step = 0; step < 2 * LENGTH(sizes); step++) {
        size_t bytes = sizes[step / 2];
        buffer_t sent = buffer_new(step % 2 == 0 ? MEMORY_DEVICE : MEMORY_POOL, bytes);
        buffer_t received = buffer_new(MEMORY_DEVICE, bytes);
        for (uint32_t i = 1; i <= 4; i++) {
            MPI_Request requests[2];
            int done = 0;
            MPI_Barrier(WORLD);
            hold_start(hold, NULL);
            CU(cuMemsetD32Async(device_address(sent.data), i, bytes / 4, NULL));
            MPI_Irecv(received.data, (int)bytes, MPI_BYTE, OTHER, 0, WORLD, &requests[0]);
            MPI_Isend(sent.data, (int)bytes, MPI_BYTE, OTHER, 0, WORLD, &requests[1]);
            MPI_Test(&requests[1], &done, MPI_STATUS_IGNORE);
            CHECK(!done, "a send completed before its data was written");
            MPI_Barrier(WORLD);
            hold_release(hold);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            buffer_check_ramp(&received, i, 0);
        }
        buffers[step][0] = sent;
        buffers[step][1] = received;
    }
    for (int i = 0; i < 2 * LENGTH(buffers); i++) {
        buffer_free(&buffers[i / 2][i % 2]);
    }
    hold_free(hold);
}

/* A send that has to wait for the GPU keeps its place before later ones from the host. */
static void order_behind_busy_stream(void)
{
    hold_t *hold = hold_new();
    buffer_t sent = buffer_new(MEMORY_DEVICE, 64), received = buffer_new(MEMORY_HOST, 64);
    uint32_t later = 9;
    for (int form = 0; form < 3; form++) {
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        test_note("form %d", form);
        MPI_Barrier(WORLD);
        hold_briefly(hold, NULL);
        CU(cuMemsetD32Async(device_address(sent.data), 5 + form, sent.bytes / 4, NULL));
        MPI_Isend(sent.data, 64, MPI_BYTE, OTHER, 1, WORLD, &requests[0]);
        if (form == 0) {
            MPI_Send(&later, 4, MPI_BYTE, OTHER, 2, WORLD);
        } else if (form == 1) {
            MPI_Isend(&later, 4, MPI_BYTE, OTHER, 2, WORLD, &requests[1]);
        } else {
            MPI_Send_init(&later, 4, MPI_BYTE, OTHER, 2, WORLD, &requests[1]);
            MPI_Start(&requests[1]);
        }
        for (int tag = 1; tag <= 2; tag++) {
            MPI_Status status;
            MPI_Recv(received.data, 64, MPI_BYTE, OTHER, MPI_ANY_TAG, WORLD, &status);
            CHECK(status.MPI_TAG == tag, "message %d came in place %d", status.MPI_TAG, tag);
            if (tag == 1) {
                buffer_check_ramp(&received, 5 + form, 0);
            }
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        if (form == 2) {
            MPI_Request_free(&requests[1]);
        }
        hold_release(hold);
    }
    buffer_free(&sent);
    buffer_free(&received);
    hold_free(hold);
}

/* Far longer than the message, as when a program knows only a bound. */
static void roomy_receive(void)
{
    buffer_t sent = buffer_new(MEMORY_DEVICE, 8 * KIB),
             received = buffer_new(MEMORY_DEVICE, 40 * MIB);
    buffer_t front = received, next = received;
    front.bytes = next.bytes = sent.bytes;
    next.data += sent.bytes;
    buffer_set_ramp(&sent, world_rank, 1);
    buffer_set_ramp(&next, 7, 0);
    swap(&sent, &received, OTHER, 0);
    buffer_check_ramp(&front, OTHER, 1);
    buffer_check_ramp(&next, 7, 0);
    buffer_free(&sent);
    buffer_free(&received);
}

static void truncate_once(const buffer_t *sent, memory_t to, int peer, bool derived)
{
    size_t words = sent->bytes / 4, kept = words / 2 - 1;
    buffer_t received = buffer_new(to, 2 * sent->bytes);
    MPI_Datatype type = derived ? alternate_words(kept) : MPI_UINT32_T;
    MPI_Request request;
    buffer_set_ramp(&received, 7, 0);
    MPI_Isend(sent->data, (int)words, MPI_UINT32_T, peer, 0, WORLD, &request);
    CHECK_ERROR(
        MPI_Recv(received.data, derived ? 1 : (int)kept, type, peer, 0, WORLD, MPI_STATUS_IGNORE),
        MPI_ERR_TRUNCATE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    uint32_t *got = test_allocate(received.bytes, 1);
    buffer_read(&received, 0, got, received.bytes);
    for (size_t i = 0, step = derived ? 2 : 1; i < 2 * words; i++) {
        uint32_t wanted = i % step == 0 && i / step < kept ? 100 + (uint32_t)(i / step) : 7;
        CHECK(got[i] == wanted, "word %zu is %u, not %u", i, got[i], wanted);
    }
    free(got);
    buffer_free(&received);
    if (derived) {
        MPI_Type_free(&type);
    }
}

static void truncation(void)
{
    static const memory_t pairs[][2] = {
        {MEMORY_DEVICE, MEMORY_DEVICE}, {MEMORY_HOST, MEMORY_DEVICE}, {MEMORY_POOL, MEMORY_HOST}};
    errors_record(WORLD);
    for (int step = 0; step < LENGTH(pairs) * LENGTH(sizes); step++) {
        const memory_t *pair = pairs[step % LENGTH(pairs)];
        buffer_t sent = buffer_new(pair[0], sizes[step / LENGTH(pairs)]);
        buffer_set_ramp(&sent, 100, 1);
        for (int i = 0; i < 4; i++) {
            test_note("%zu bytes from %s memory, case %d", sent.bytes, memory_name(pair[0]), i);
            truncate_once(&sent, pair[1], i % 2 == 0 ? world_rank : OTHER, i < 2);
        }
        buffer_free(&sent);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* More than btl/sm has descriptors for. */
static void many_persistent(void)
{
    enum {
        MESSAGES = 1500
    };
    static MPI_Request requests[MESSAGES][2];
    for (size_t bytes = 512; bytes <= 8 * KIB; bytes *= 16) {
        buffer_t sent = buffer_new(MEMORY_DEVICE, MESSAGES * bytes);
        buffer_t received = buffer_new(MEMORY_DEVICE, MESSAGES * bytes);
        for (size_t i = 0; i < MESSAGES; i++) {
            MPI_Recv_init(received.data + i * bytes, (int)bytes, MPI_BYTE, OTHER, 0, WORLD,
                          &requests[i][0]);
            MPI_Send_init(sent.data + i * bytes, (int)bytes, MPI_BYTE, OTHER, 0, WORLD,
                          &requests[i][1]);
        }
        for (uint32_t pass = 0; pass < 2; pass++) {
            buffer_set_ramp(&sent, pass + world_rank, 1);
            MPI_Startall(2 * MESSAGES, (MPI_Request *)requests);
            MPI_Waitall(2 * MESSAGES, (MPI_Request *)requests, MPI_STATUSES_IGNORE);
            buffer_check_ramp(&received, pass + OTHER, 1);
        }
        for (int i = 0; i < 2 * MESSAGES; i++) {
            MPI_Request_free(&requests[i / 2][i % 2]);
        }
        buffer_free(&sent);
        buffer_free(&received);
    }
}

static void partitioned(void)
{
    const int parts = 4;
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 256 * KIB);
    MPI_Request request;
    (world_rank == 0 ? MPI_Psend_init(buffer.data, parts, 64 * KIB, MPI_BYTE, 1, 0, WORLD,
                                      MPI_INFO_NULL, &request)
                     : MPI_Precv_init(buffer.data, parts, 64 * KIB, MPI_BYTE, 0, 0, WORLD,
                                      MPI_INFO_NULL, &request));
    size_t before = plugin_level("direct_calls");
    for (uint32_t pass = 1; pass <= 2; pass++) {
        buffer_set_ramp(&buffer, world_rank == 0 ? pass : 0, 1);
        MPI_Start(&request);
        for (int part = parts; world_rank == 0 && part-- > 0;) {
            MPI_Pready(part, request);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        buffer_check_ramp(&buffer, pass, 1);
    }
    check_direct(before, world_rank == 0 ? 2 * (size_t)parts : 0);
    MPI_Request_free(&request);
    buffer_free(&buffer);
}

/* Without kernels each word is a copy, and the simulated driver is slow with so many. */
static void cancel_and_free(void)
{
    for (int i = 0; i < LENGTH(sizes) - option_number("staged", 0); i++) {
        buffer_t sent = buffer_new(MEMORY_DEVICE, sizes[i]);
        buffer_t received = buffer_new(MEMORY_DEVICE, sizes[i]);
        MPI_Datatype type;
        MPI_Request request;
        MPI_Status status;
        int cancelled = 0;
        MPI_Irecv(received.data, (int)sizes[i], MPI_BYTE, OTHER, 1, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled, "a receive without a message was not cancelled");
        buffer_set_ramp(&sent, 5, 1);
        type = alternate_words(sizes[i] / 8);
        MPI_Isend(sent.data, 1, type, OTHER, 0, WORLD, &request);
        MPI_Type_free(&type);
        MPI_Request_free(&request);
        MPI_Type_vector((int)sizes[i] / 8, 1, 1, MPI_UINT32_T, &type);
        MPI_Type_commit(&type);
        MPI_Irecv(received.data, 1, type, OTHER, 0, WORLD, &request);
        MPI_Type_free(&type);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        received.bytes /= 2;
        buffer_check_ramp(&received, 5, 2);
        received.bytes *= 2;
        buffer_free(&sent);
        buffer_free(&received);
    }
}

static void freed_memory_returns(void)
{
    buffer_t sent = buffer_new(MEMORY_DEVICE, 64 * MIB);
    buffer_t received = buffer_new(MEMORY_DEVICE, 4 * MIB);
    buffer_t part = sent;
    part.bytes = received.bytes;
    /* A send goes through scratch while the receiver still maps a freed buffer at its address. */
    size_t mapped = 0;
    bool both_map = false;
    for (int i = 0; i < 1000 && !both_map; i++) {
        swap(&part, &received, OTHER, 0);
        mapped = plugin_level("mapped_bytes");
        both_map = mapped >= sent.bytes;
        MPI_Allreduce(MPI_IN_PLACE, &both_map, 1, MPI_C_BOOL, MPI_LAND, WORLD);
    }
    CHECK(mapped >= sent.bytes, "only %zu bytes are mapped", mapped);
    MPI_Barrier(WORLD);
    buffer_free(&sent);
    for (int i = 0; plugin_level("mapped_bytes") > mapped - 64 * MIB; i++) {
        CHECK(i < 1000, "the sender's buffer is still mapped after 10 s");
        usleep(10000);
    }
    buffer_free(&received);
}

static void *swap_in_thread(void *argument)
{
    int tag = (int)(intptr_t)argument;
    gpu_start();
    buffer_t sent = buffer_new(tag == 2 ? MEMORY_POOL : MEMORY_DEVICE, sizes[tag % 3]);
    buffer_t received = buffer_new(tag == 3 ? MEMORY_HOST : MEMORY_DEVICE, sizes[tag % 3]);
    for (uint32_t i = 0; i < 60; i++) {
        buffer_set_ramp(&sent, i + tag, 1);
        swap(&sent, &received, tag == 4 ? world_rank : OTHER, tag);
        buffer_check_ramp(&received, i + tag, 1);
    }
    buffer_free(&sent);
    buffer_free(&received);
    return NULL;
}

static void from_threads(void)
{
    pthread_t threads[6];
    for (intptr_t i = 0; i < LENGTH(threads); i++) {
        pthread_create(&threads[i], NULL, swap_in_thread, (void *)i);
    }
    for (int i = 0; i < LENGTH(threads); i++) {
        pthread_join(threads[i], NULL);
    }
}

static void replace(void)
{
    for (int i = 0; i < LENGTH(sizes); i++) {
        buffer_t buffer = buffer_new(MEMORY_DEVICE, sizes[i]);
        MPI_Datatype type = alternate_words(sizes[i] / 8);
        buffer_set_ramp(&buffer, 1000 * world_rank, 1);
        for (size_t odd = 0; odd < 2; odd++) {
            MPI_Sendrecv_replace(buffer.data + 4 * odd, 1, type, OTHER, 0, OTHER, 0, WORLD,
                                 MPI_STATUS_IGNORE);
        }
        buffer_check_ramp(&buffer, 1000 * OTHER, 1);
        MPI_Type_free(&type);
        buffer_free(&buffer);
    }
}

static void buffered_on_device(void)
{
    buffer_t attached = buffer_new(MEMORY_DEVICE, MIB);
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 100 * KIB);
    void *address = NULL;
    int bytes = 0;
    MPI_Buffer_attach(attached.data, MIB);
    buffer_set_ramp(&buffer, world_rank, 1);
    MPI_Bsend(buffer.data, (int)buffer.bytes, MPI_BYTE, OTHER, 0, WORLD);
    MPI_Recv(buffer.data, (int)buffer.bytes, MPI_BYTE, OTHER, 0, WORLD, MPI_STATUS_IGNORE);
    buffer_check_ramp(&buffer, OTHER, 1);
    MPI_Buffer_detach(&address, &bytes);
    CHECK(address == attached.data && bytes == MIB, "another buffer was detached");
    buffer_free(&attached);
    buffer_free(&buffer);
}

/* Packs at position 4 of `packed`, or unpacks from there. */
static void convert(bool external, bool packs, char *data, MPI_Datatype type, bool absolute,
                    const buffer_t *packed)
{
    MPI_Datatype used;
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){absolute ? (MPI_Aint)data : 0}, type, &used);
    MPI_Type_commit(&used);
    void *base = absolute ? MPI_BOTTOM : data;
    int position = 4, size = (int)packed->bytes;
    MPI_Aint wide = 4;
    if (external) {
        packs ? MPI_Pack_external("external32", base, 1, used, packed->data, size, &wide)
              : MPI_Unpack_external("external32", packed->data, size, &wide, base, 1, used);
    } else {
        packs ? MPI_Pack(base, 1, used, packed->data, size, &position, WORLD)
              : MPI_Unpack(packed->data, size, &position, base, 1, used, WORLD);
    }
    CHECK((external ? wide : position) == size, "the position is not at the end");
    MPI_Type_free(&used);
}

static void pack_once(memory_t data_kind, memory_t packed_kind, bool external, bool absolute)
{
    enum {
        WORDS = 600
    };
    MPI_Datatype type = alternate_words(WORDS);
    buffer_t data = buffer_new(data_kind, (size_t)8 * WORDS);
    buffer_t packed = buffer_new(packed_kind, 4 + (size_t)4 * WORDS);
    uint32_t words[2 * WORDS];
    buffer_set_ramp(&data, 3, 1);
    convert(external, true, data.data, type, absolute, &packed);
    buffer_read(&packed, 4, words, packed.bytes - 4);
    for (uint32_t i = 0; i < WORDS; i++) {
        CHECK(words[i] == (external ? htobe32(3 + 2 * i) : 3 + 2 * i), "packed word %u differs", i);
    }
    buffer_set_ramp(&data, 1, 0);
    convert(external, false, data.data, type, absolute, &packed);
    buffer_read(&data, 0, words, data.bytes);
    for (uint32_t i = 0; i < 2 * WORDS; i++) {
        CHECK(words[i] == (i % 2 == 0 ? 3 + i : 1), "unpacked word %u differs", i);
    }
    MPI_Type_free(&type);
    buffer_free(&data);
    buffer_free(&packed);
}

static void packing(void)
{
    static const memory_t kinds[] = {MEMORY_DEVICE, MEMORY_POOL, MEMORY_HOST};
    for (int step = 0; step < 4 * 3 * 3; step++) {
        memory_t data = kinds[step / 4 % 3], packed = kinds[step / 12];
        test_note("from %s to %s memory, case %d", memory_name(data), memory_name(packed),
                  step % 4);
        uint64_t copies = sim_control() != NULL ? sim_control()->calls("cuMemcpyAsync") : 0;
        pack_once(data, packed, step % 2 != 0, step / 2 % 2 != 0);
        if (sim_control() != NULL && data != MEMORY_HOST && !option_number("staged", 0)) {
            copies = sim_control()->calls("cuMemcpyAsync") - copies;
            CHECK(copies < 20, "it took %d copies", (int)copies);
        }
    }
}

static void device_memory_after_many_host_variables(void)
{
    enum {
        VARIABLES = 100,
        BYTES = 64
    };
    static int numbers[VARIABLES * VARIABLES];
    int lengths[VARIABLES + 1] = {[VARIABLES] = BYTES};
    buffer_t array = buffer_new(MEMORY_DEVICE, BYTES);
    MPI_Aint addresses[VARIABLES + 1] = {[VARIABLES] = (MPI_Aint)array.data};
    for (size_t i = 0; i < VARIABLES; i++) {
        numbers[i * i] = world_rank == 0 ? 42 : 0;
        lengths[i] = sizeof(int);
        addresses[i] = (MPI_Aint)&numbers[i * i];
    }
    MPI_Datatype type;
    MPI_Type_create_hindexed(VARIABLES + 1, lengths, addresses, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    buffer_set_ramp(&array, world_rank == 0 ? 9 : 0, 1);
    world_rank == 0 ? MPI_Send(MPI_BOTTOM, 1, type, 1, 0, WORLD)
                    : MPI_Recv(MPI_BOTTOM, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < VARIABLES; i++) {
        CHECK(numbers[i * i] == 42, "int %zu is %d", i, numbers[i * i]);
    }
    buffer_check_ramp(&array, 9, 1);
    MPI_Type_free(&type);
    buffer_free(&array);
}

/* A host int and two device arrays, by their absolute addresses. */
static void across_allocations(void)
{
    int number = world_rank == 0 ? 42 : 0;
    buffer_t arrays[] = {buffer_new(MEMORY_DEVICE, 64), buffer_new(MEMORY_POOL, 50 * KIB)};
    for (int blocks = 2; blocks <= 3; blocks++) {
        MPI_Datatype type;
        MPI_Type_create_hindexed(
            blocks, (int[]){sizeof number, 64, 50 * KIB},
            (MPI_Aint[]){(MPI_Aint)&number, (MPI_Aint)arrays[0].data, (MPI_Aint)arrays[1].data},
            MPI_BYTE, &type);
        MPI_Type_commit(&type);
        buffer_set_ramp(&arrays[blocks - 2], world_rank == 0 ? 9 : 0, 1);
        world_rank == 0 ? MPI_Send(MPI_BOTTOM, 1, type, 1, 0, WORLD)
                        : MPI_Recv(MPI_BOTTOM, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(number == 42, "the int is %d", number);
        buffer_check_ramp(&arrays[blocks - 2], 9, 1);
        MPI_Type_free(&type);
    }
    buffer_free(&arrays[0]);
    buffer_free(&arrays[1]);
}

static bool is_under_mps(void)
{
    const CUdevice_attribute mps_enabled = 133;
    int mps = 0;
    (void)cuDeviceGetAttribute(&mps, mps_enabled, gpu_device());
    return mps != 0;
}

static void lone_message_avoids_switches(void)
{
    for (uint32_t i = 0; i < 2; i++) {
        buffer_t sent = buffer_new(MEMORY_DEVICE, 64 * KIB);
        buffer_t received = buffer_new(MEMORY_DEVICE, 64 * KIB);
        size_t before = plugin_level("direct_calls");
        buffer_set_ramp(&sent, i, 1);
        usleep(1000);
        swap(&sent, &received, OTHER, 0);
        buffer_check_ramp(&received, i, 1);
        /* In the first pass each rank learns which GPU the other uses. */
        if (i > 0) {
            check_direct(before, is_under_mps());
        }
        buffer_free(&sent);
        buffer_free(&received);
    }
}

/* Four of the messages fill the scratch on the host, and the others stay on the GPU. */
static void pool_messages_avoid_switches(void)
{
    enum {
        MESSAGES = 6,
        BYTES = MIB - 4
    };
    const memory_t targets[] = {MEMORY_POOL, MEMORY_POOL, MEMORY_DEVICE, MEMORY_HOST, MEMORY_POOL};
    buffer_t sent = buffer_new(MEMORY_POOL, (size_t)MESSAGES * BYTES);
    for (int pass = 0; pass < LENGTH(targets); pass++) {
        MPI_Request requests[2 * MESSAGES];
        buffer_t received = buffer_new(targets[pass], sent.bytes);
        size_t before = plugin_level("direct_calls");
        test_note("pass %d, into %s memory", pass, memory_name(targets[pass]));
        buffer_set_ramp(&sent, 10 * pass + world_rank, 1);
        for (size_t i = 0; i < MESSAGES; i++) {
            MPI_Isend(sent.data + i * BYTES, BYTES, MPI_BYTE, OTHER, 0, WORLD, &requests[i]);
        }
        MPI_Barrier(WORLD); /* An early receive would make room for a fifth. */
        for (size_t i = 0; i < MESSAGES; i++) {
            MPI_Irecv(received.data + i * BYTES, BYTES, MPI_BYTE, OTHER, 0, WORLD,
                      &requests[MESSAGES + i]);
        }
        MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
        buffer_check_ramp(&received, 10 * pass + OTHER, 1);
        if (pass > 0) {
            check_direct(before, is_under_mps() ? MESSAGES : MESSAGES - 4);
        }
        buffer_free(&received);
        MPI_Barrier(WORLD);
    }
    buffer_free(&sent);
}

/* A short receive ends while the sender still copies, and one on the host with gaps declines. */
static void pool_message_outlasts_receive(void)
{
    buffer_t buffer = buffer_new(MEMORY_POOL, 3 * MIB), on_host = buffer_new(MEMORY_HOST, 6 * MIB);
    MPI_Datatype with_gaps = alternate_words(buffer.bytes / 4);
    errors_record(WORLD);
    for (uint32_t pass = 0; pass < 6; pass++) {
        buffer_t start = buffer;
        start.bytes = 64 * KIB;
        buffer_set_ramp(&buffer, world_rank == 0 ? pass : 0, world_rank == 0);
        MPI_Sendrecv(buffer.data, 16, MPI_BYTE, OTHER, 1, on_host.data, 16, MPI_BYTE, OTHER, 1,
                     WORLD, MPI_STATUS_IGNORE);
        if (world_rank == 0) {
            CHECK(MPI_Send(buffer.data, (int)buffer.bytes, MPI_BYTE, 1, 0, WORLD) == MPI_SUCCESS,
                  "the send failed");
        } else if (pass % 2 == 0) {
            CHECK_ERROR(
                MPI_Recv(buffer.data, (int)start.bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
            buffer_check_ramp(&start, pass, 1);
        } else {
            const uint32_t *words = (const uint32_t *)on_host.data;
            MPI_Recv(on_host.data, 1, with_gaps, 0, 0, WORLD, MPI_STATUS_IGNORE);
            for (size_t i = 0; i < buffer.bytes / 4; i++) {
                CHECK(words[2 * i] == pass + i, "word %zu is wrong", i);
            }
        }
    }
    MPI_Type_free(&with_gaps);
    buffer_free(&on_host);
    buffer_free(&buffer);
}

/* For two simulated devices. A short message takes a kernel either way. */
static void copy_engine_without_nvlink(void)
{
    for (size_t bytes = 64 * KIB; bytes <= MIB; bytes *= 16) {
        buffer_t sent = buffer_new(MEMORY_DEVICE, bytes),
                 received = buffer_new(MEMORY_DEVICE, bytes);
        uint64_t copies = 0;
        bool was_late = false;
        for (uint32_t i = 0; i < 4 || was_late; i++) {
            size_t late = plugin_level("late_launches");
            buffer_set_ramp(&sent, i + world_rank, 1);
            copies = sim_control()->calls("cuMemcpyAsync");
            swap(&sent, &received, OTHER, 0);
            copies = sim_control()->calls("cuMemcpyAsync") - copies;
            buffer_check_ramp(&received, i + OTHER, 1);
            was_late = plugin_level("late_launches") > late;
            MPI_Allreduce(MPI_IN_PLACE, &was_late, 1, MPI_C_BOOL, MPI_LOR, WORLD);
        }
        CHECK(copies == (bytes == MIB && getenv("ONC_SIM_NVLINK") == NULL),
              "%zu bytes took %d copies", bytes, (int)copies);
        buffer_free(&sent);
        buffer_free(&received);
    }
}

/* The job gives too little scratch for the large message. */
static void strict_mode(void)
{
    buffer_t buffer = buffer_new(MEMORY_POOL, MIB);
    errors_record(WORLD);
    if (world_rank == 0) {
        CHECK(MPI_Send(buffer.data, 16, MPI_BYTE, 1, 0, WORLD) == MPI_SUCCESS, "small send failed");
        CHECK_ERROR(MPI_Send(buffer.data, MIB, MPI_BYTE, 1, 0, WORLD),
                    MPI_ERR_UNSUPPORTED_OPERATION);
    }
    for (int i = 0; world_rank == 1 && i < 2; i++) {
        MPI_Recv(buffer.data, MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    buffer_free(&buffer);
}

/* A call that copied all of a long message would keep the program waiting for milliseconds. */
static void each_test_copies_a_part(void)
{
    enum {
        BYTES = 48 << 20
    };
    buffer_t buffer = buffer_new(world_rank == 0 ? MEMORY_DEVICE : MEMORY_HOST, BYTES);
    buffer_set_ramp(&buffer, 1 + world_rank, 1);
    if (world_rank == 0) {
        MPI_Send(buffer.data, BYTES, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Request request;
        int tests = 0;
        gpu_start();
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(buffer.data, BYTES, MPI_BYTE, 0, 0, WORLD, &request);
        for (int done = 0; !done; tests++) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        }
        CHECK(tests >= 12, "%d calls of MPI_Test copied it all", tests);
        buffer_check_ramp(&buffer, 1, 1);
    }
    buffer_free(&buffer);
}

/* Counts our threads, and adds up how often they have gone to sleep. */
static int own_threads(long *sleeps)
{
    glob_t tasks = {0};
    int threads = 0;
    *sleeps = 0;
    glob("/proc/self/task/*/status", GLOB_NOSORT, NULL, &tasks);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        static const char field[] = "\nvoluntary_ctxt_switches:";
        char text[4096] = "";
        FILE *file = fopen(tasks.gl_pathv[i], "r");
        if (file != NULL && fread(text, 1, sizeof text - 1, file) > 0 &&
            strstr(text, "Name:\tompi-nccl\n") == text) {
            threads++;
            *sleeps += strstr(text, field) != NULL
                           ? strtol(strstr(text, field) + strlen(field), NULL, 10)
                           : 0;
        }
        (void)(file != NULL && fclose(file));
    }
    globfree(&tasks);
    return threads;
}

static void one_thread_sleeps_while_idle(void)
{
    buffer_t sent = buffer_new(MEMORY_DEVICE, 4 * MIB),
             received = buffer_new(MEMORY_DEVICE, 4 * MIB);
    swap(&sent, &received, OTHER, 0);
    long before = -1, after = 0;
    for (int tries = 0; tries < 20 && before != after; tries++) {
        own_threads(&before);
        usleep(500000);
        CHECK(own_threads(&after) == 1, "the plug-ins have %d threads", own_threads(&after));
    }
    CHECK(before == after, "the thread keeps waking");
    MPI_Barrier(WORLD);
    buffer_free(&sent);
    buffer_free(&received);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"direct", stay_on_gpu},
        {"together", small_ones_are_fetched_together},
        {"unreceived", small_sends_need_no_receive},
        {"absent", small_sends_outlast_receivers_call},
        {"busy", start_beside_busy_stream},
        {"order", order_behind_busy_stream},
        {"roomy", roomy_receive},
        {"truncation", truncation},
        {"many", many_persistent},
        {"partitioned", partitioned},
        {"cancel", cancel_and_free},
        {"returns", freed_memory_returns},
        {"threads", from_threads},
        {"replace", replace},
        {"buffered", buffered_on_device},
        {"packing", packing},
        {"scattered", across_allocations},
        {"bottom", device_memory_after_many_host_variables},
        {"switch", lone_message_avoids_switches},
        {"pool-switch", pool_messages_avoid_switches},
        {"pool-early", pool_message_outlasts_receive},
        {"engine", copy_engine_without_nvlink},
        {"polls", each_test_copies_a_part},
        {"idle", one_thread_sleeps_while_idle},
        {"strict", strict_mode},
    };
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
