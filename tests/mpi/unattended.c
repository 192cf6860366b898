/* Messages from rank 0 to rank 1 move without the program's help, and those that need a copy keep
 * it on the GPU. --host: host buffers and no CUDA, for the cases that need no more. */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/outside.h"
#include "tests/mpi/support/start.h"
#include "tests/sim/sim.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define OTHER (1 - world_rank)
#define SENDS (world_rank == 0)
#define ON_HOST (chosen_memory() == MEMORY_HOST)

enum {
    WARM_UPS = 4, /* which load the kernels, map the buffers and allocate scratch */
    EDGE = 32
};

typedef struct {
    const char *name;
    memory_t kind;
    size_t bytes;
    bool subarray;
} shape_t;

static const shape_t small = {"small", MEMORY_DEVICE, 512, false};
static const shape_t large = {"large", MEMORY_DEVICE, 4 * MIB, false};
static const shape_t subarray = {"subarray", MEMORY_DEVICE, (size_t)4 * EDGE *EDGE *EDGE, true};
static const shape_t pooled = {"pool", MEMORY_POOL, 4 * MIB, false};

/* The subarray is two layers of a cube, across its fastest axis. */
static MPI_Datatype type_of(const shape_t *shape)
{
    MPI_Datatype type;
    if (shape->subarray) {
        MPI_Type_create_subarray(3, (int[]){EDGE, EDGE, EDGE}, (int[]){EDGE, EDGE, 2},
                                 (int[]){0, 0, 0}, MPI_ORDER_C, MPI_UINT32_T, &type);
    } else {
        MPI_Type_contiguous((int)(shape->bytes / 4), MPI_UINT32_T, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

/* Whether a buffer of zeros has received that shape of a ramp. */
static bool has_arrived(const shape_t *shape, const uint32_t *words, uint32_t first)
{
    for (size_t i = 0; i < shape->bytes / 4; i++) {
        if (words[i] != (!shape->subarray || i % EDGE < 2 ? first + i : 0)) {
            return false;
        }
    }
    return true;
}

static void check_arrived(const shape_t *shape, const buffer_t *buffer, uint32_t first)
{
    uint32_t *words = test_allocate(buffer->bytes, 1);
    buffer_read(buffer, 0, words, buffer->bytes);
    CHECK(has_arrived(shape, words, first), "the %s message is wrong", shape->name);
    free(words);
}

static void watch(const shape_t *shape, const buffer_t *buffer, uint32_t first, CUstream stream)
{
    uint32_t *words = test_allocate(buffer->bytes, 1);
    do {
        usleep(1000);
        CU(cuMemcpyDtoHAsync(words, device_address(buffer->data), buffer->bytes, stream));
        CU(cuStreamSynchronize(stream));
    } while (!has_arrived(shape, words, first));
    free(words);
}

/* The ranks take turns to post first. With --busy, each receive is posted behind a kernel. */
static void arrive_outside_mpi(const shape_t *shape)
{
    MPI_Win window;
    _Atomic int *step = shared_counter(&window);
    buffer_t buffer = buffer_new(shape->kind, shape->bytes);
    MPI_Datatype type = type_of(shape);
    hold_t *hold = !SENDS && option_number("busy", 0) ? hold_new() : NULL;
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    for (int pass = 0; pass < WARM_UPS + 4; pass++) {
        MPI_Request request;
        bool leads = pass % 2 == world_rank;
        test_note("pass %d, in which rank %d posts first", pass, pass % 2);
        buffer_set_ramp(&buffer, SENDS ? pass + 1 : 0, SENDS);
        /* pml/ucx gives its message a positive tag in the status, but it is no user's message. */
        MPI_Bcast(&(int){0}, 1, MPI_INT, 0, WORLD);
        MPI_Barrier(WORLD);
        await(step, 3 * pass + !leads);
        if (hold != NULL) {
            hold_start(hold, NULL);
        }
        SENDS ? MPI_Isend(buffer.data, 1, type, 1, 0, WORLD, &request)
              : MPI_Irecv(buffer.data, 1, type, 0, 0, WORLD, &request);
        ++*step;
        await(step, 3 * pass + 2);
        if (hold != NULL) {
            hold_release(hold);
            usleep(20000); /* in which the background thread finds the message */
        }
        if (!SENDS && pass >= WARM_UPS) {
            watch(shape, &buffer, pass + 1, stream);
        }
        *step += !SENDS;
        await(step, 3 * pass + 3);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (!SENDS) {
            check_arrived(shape, &buffer, pass + 1);
        }
    }
    if (hold != NULL) {
        hold_free(hold);
    }
    CU(cuStreamDestroy(stream));
    MPI_Type_free(&type);
    buffer_free(&buffer);
    MPI_Win_free(&window);
}

/* As PyFR does: the receive is posted while the program's own stream has yet to read its buffer. */
static void early_receive_waits_for_mpi(void)
{
    MPI_Win window;
    _Atomic int *step = shared_counter(&window);
    const size_t bytes = 28 * KIB;
    buffer_t halo = buffer_new(MEMORY_DEVICE, bytes), read = buffer_new(MEMORY_DEVICE, bytes);
    hold_t *hold = hold_new();
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    buffer_set_ramp(&halo, 0, 1);
    for (int pass = 0; pass < WARM_UPS + 4; pass++) {
        MPI_Request request;
        bool is_early = !SENDS && pass >= WARM_UPS, leads = pass % 2 == world_rank;
        if (SENDS) {
            buffer_set_ramp(&halo, pass + 1, 1);
        }
        MPI_Barrier(WORLD);
        if (is_early) {
            hold_start(hold, stream);
            CU(cuMemcpyDtoDAsync(device_address(read.data), device_address(halo.data), bytes,
                                 stream));
        }
        await(step, 2 * pass + !leads);
        SENDS ? MPI_Isend(halo.data, (int)bytes, MPI_BYTE, 1, 0, WORLD, &request)
              : MPI_Irecv(halo.data, (int)bytes, MPI_BYTE, 0, 0, WORLD, &request);
        ++*step;
        if (is_early) {
            usleep(50000); /* in which the background thread finds the message */
            hold_release(hold);
            buffer_check_ramp(&read, pass, 1);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        buffer_check_ramp(&halo, pass + 1, 1);
    }
    hold_free(hold);
    CU(cuStreamDestroy(stream));
    buffer_free(&halo);
    buffer_free(&read);
    MPI_Win_free(&window);
}

static void small_arrives(void)
{
    arrive_outside_mpi(&small);
}

static void large_arrives(void)
{
    arrive_outside_mpi(&large);
}

static void subarray_arrives(void)
{
    arrive_outside_mpi(&subarray);
}

static void pool_memory_arrives(void)
{
    arrive_outside_mpi(&pooled);
}

/* Open MPI promises this only for small host messages. */
static void burst(memory_t kind, hold_t *hold)
{
    enum {
        MESSAGES = 24
    };
    const size_t sizes[] = {8, 200, ON_HOST ? 64 : 40 * KIB, ON_HOST ? 128 : 256 * KIB};
    MPI_Win window;
    _Atomic int *step = shared_counter(&window);
    buffer_t buffer =
        buffer_new(kind, MESSAGES / LENGTH(sizes) * (sizes[0] + sizes[1] + sizes[2] + sizes[3]));
    for (int pass = 0; pass < WARM_UPS + 4; pass++) {
        MPI_Request requests[MESSAGES];
        bool held = hold != NULL && pass >= WARM_UPS;
        test_note("%s memory, pass %d", memory_name(kind), pass);
        buffer_set_ramp(&buffer, SENDS ? pass : 0, SENDS && !held);
        MPI_Barrier(WORLD);
        if (SENDS && held) {
            hold_start(hold, NULL);
            CU(cuMemsetD32Async(device_address(buffer.data), 100 + pass, buffer.bytes / 4, NULL));
        }
        await(step, 2 * pass + (!SENDS && pass % 2 == 0 && pass >= WARM_UPS));
        char *data = buffer.data;
        for (int i = 0; i < MESSAGES; data += sizes[i++ % LENGTH(sizes)]) {
            int bytes = (int)sizes[i % LENGTH(sizes)];
            SENDS ? MPI_Isend(data, bytes, MPI_BYTE, 1, i % 3, WORLD, &requests[i])
                  : MPI_Irecv(data, bytes, MPI_BYTE, 0, i % 3, WORLD, &requests[i]);
        }
        *step += SENDS;
        if (SENDS && held) {
            usleep(10000); /* in which a receiver that does not wait would fetch */
            hold_release(hold);
        }
        await(step, SENDS && pass >= WARM_UPS ? 2 * pass + 2 : 0);
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
        await(step, 2 * pass + 1);
        *step += !SENDS;
        buffer_check_ramp(&buffer, held ? 100 + pass : pass, !held);
    }
    buffer_free(&buffer);
    MPI_Win_free(&window);
}

static void burst_from_absent_sender(void)
{
    burst(chosen_memory(), NULL);
    burst(ON_HOST ? MEMORY_HOST : MEMORY_POOL, NULL);
}

static void burst_behind_kernel(void)
{
    hold_t *hold = hold_new();
    burst(MEMORY_DEVICE, hold);
    burst(MEMORY_POOL, hold);
    hold_free(hold);
}

/* hold_start fails the test if a call waits for the kernel. Nothing is freed until the end, since a
 * peer that begins to unmap just before the kernel starts does wait for it. */
static void later_kernel_holds_nothing_up(void)
{
    const shape_t *shapes[] = {&small, &large, &subarray, &pooled};
    buffer_t sent[LENGTH(shapes)], received[LENGTH(shapes)];
    hold_t *hold = hold_new();
    for (int i = 0; i < LENGTH(shapes); i++) {
        MPI_Datatype type = type_of(shapes[i]);
        sent[i] = buffer_new(shapes[i]->kind, shapes[i]->bytes);
        received[i] = buffer_new(shapes[i]->kind, shapes[i]->bytes);
        for (int pass = 0; pass < WARM_UPS + 2; pass++) {
            MPI_Request requests[2];
            test_note("%s message, pass %d", shapes[i]->name, pass);
            buffer_set_ramp(&sent[i], 10 * pass + world_rank, 1);
            buffer_set_ramp(&received[i], 0, 0);
            MPI_Irecv(received[i].data, 1, type, OTHER, 0, WORLD, &requests[0]);
            MPI_Isend(sent[i].data, 1, type, OTHER, 0, WORLD, &requests[1]);
            if (pass >= WARM_UPS) {
                hold_start(hold, NULL);
            }
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            MPI_Barrier(WORLD);
            if (pass >= WARM_UPS) {
                hold_release(hold);
            }
            check_arrived(shapes[i], &received[i], 10 * pass + OTHER);
        }
        MPI_Type_free(&type);
    }
    for (int i = 0; i < LENGTH(shapes); i++) {
        buffer_free(&sent[i]);
        buffer_free(&received[i]);
    }
    hold_free(hold);
}

/* Small sends return at once, wait for the kernel before them, and not for one after them. */
static void small_sends_between_kernels(void)
{
    enum {
        MESSAGES = 4
    };
    hold_t *earlier = hold_new(), *later = hold_new();
    buffer_t buffer = buffer_new(MEMORY_DEVICE, MESSAGES * small.bytes);
    for (int pass = 0; pass < WARM_UPS + 2; pass++) {
        MPI_Request requests[MESSAGES];
        bool held = SENDS && pass >= WARM_UPS, has_later = held && pass % 2 == 0;
        test_note("pass %d", pass);
        buffer_set_ramp(&buffer, 0, 0);
        MPI_Barrier(WORLD);
        if (held) {
            (has_later ? hold_briefly : hold_start)(earlier, NULL);
        }
        for (int i = 0; i < MESSAGES; i++) {
            char *data = buffer.data + i * small.bytes;
            if (SENDS) {
                CU(cuMemsetD32Async(device_address(data), 100 + pass, small.bytes / 4, NULL));
            }
            SENDS ? MPI_Isend(data, (int)small.bytes, MPI_BYTE, 1, 0, WORLD, &requests[i])
                  : MPI_Irecv(data, (int)small.bytes, MPI_BYTE, 0, 0, WORLD, &requests[i]);
        }
        if (has_later) {
            hold_start(later, NULL);
        } else if (held) {
            hold_release(earlier);
        }
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(WORLD);
        if (has_later) {
            hold_release(later);
            hold_release(earlier);
        }
        buffer_check_ramp(&buffer, 100 + pass, 0);
    }
    buffer_free(&buffer);
    hold_free(later);
    hold_free(earlier);
}

typedef struct {
    size_t direct, pinned, copies;
    size_t late;
} traffic_t;

static traffic_t traffic_now(void)
{
    static const char *const copies[] = {"cuMemcpyAsync", "cuMemcpy2DAsync", "cuMemcpyDtoHAsync"};
    if (ON_HOST) {
        return (traffic_t){0};
    }
    traffic_t now = {plugin_level("direct_calls"), plugin_level("pinned_bytes"), 0,
                     plugin_level("late_launches")};
    for (int i = 0; sim_control() != NULL && i < LENGTH(copies); i++) {
        now.copies += sim_control()->calls(copies[i]);
    }
    return now;
}

/* Within one GPU kernels move the data, so a copy call is one to or from the host. */
static void check_stayed_on_gpu(traffic_t before, size_t sends)
{
    traffic_t now = traffic_now();
    bool counted = OMPI_MAJOR_VERSION >= 5 && !ON_HOST;
    CHECK(!counted || now.direct - before.direct == sends, "%zu of %zu sends were direct",
          now.direct - before.direct, sends);
    if (now.late > before.late) {
        return;
    }
    CHECK(now.copies == before.copies, "it took %zu copies", now.copies - before.copies);
    CHECK(now.pinned <= before.pinned, "it pinned %zu bytes", now.pinned - before.pinned);
}

static void replace_stays_on_gpu(void)
{
    buffer_t buffer = buffer_new(chosen_memory(), 2 * MIB);
    for (int derived = 0; derived < 2; derived++) {
        MPI_Datatype type;
        MPI_Type_vector(MIB / 4, 1, 1 + derived, MPI_UINT32_T, &type);
        MPI_Type_commit(&type);
        for (int pass = 0; pass <= WARM_UPS; pass++) {
            test_note("%s type, pass %d", derived ? "derived" : "plain", pass);
            buffer_set_ramp(&buffer, 10 * pass + world_rank, 1);
            traffic_t before = traffic_now();
            for (size_t half = 0; half < 2; half++) {
                MPI_Sendrecv_replace(buffer.data + half * (derived ? 4 : MIB), 1, type, OTHER, 0,
                                     OTHER, 0, WORLD, MPI_STATUS_IGNORE);
            }
            if (pass == WARM_UPS) {
                check_stayed_on_gpu(before, 2);
            }
            buffer_check_ramp(&buffer, 10 * pass + OTHER, 1);
        }
        MPI_Type_free(&type);
    }
    buffer_free(&buffer);
}

static void attach_room_for_one(void)
{
    const int bytes = MIB + 64 * KIB;
    MPI_Buffer_attach(test_allocate(bytes, 1), bytes);
}

static void detach(void)
{
    void *attached = NULL;
    int bytes = 0;
    MPI_Buffer_detach(&attached, &bytes);
    memset(attached, 0, bytes);
    free(attached);
}

/* It ends without a receive, and the data is then free to change. */
static void send_buffered(const buffer_t *buffer, int form)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == 0) {
        MPI_Bsend(buffer->data, MIB, MPI_BYTE, 1, 0, WORLD);
    } else if (form == 1) {
        MPI_Ibsend(buffer->data, MIB, MPI_BYTE, 1, 0, WORLD, &request);
    } else {
        MPI_Bsend_init(buffer->data, MIB, MPI_BYTE, 1, 0, WORLD, &request);
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == 2) {
        MPI_Request_free(&request);
    }
    buffer_set_ramp(buffer, 0, 0);
}

static void buffered_stays_on_gpu(void)
{
    buffer_t buffer = buffer_new(chosen_memory(), MIB);
    for (int pass = 0; pass < WARM_UPS + 3; pass++) {
        test_note("pass %d", pass);
        buffer_set_ramp(&buffer, SENDS ? pass : 0, SENDS);
        traffic_t before = traffic_now();
        if (SENDS) {
            attach_room_for_one();
            send_buffered(&buffer, pass % 3);
        }
        MPI_Barrier(WORLD);
        if (SENDS) {
            detach();
        } else {
            MPI_Recv(buffer.data, MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            buffer_check_ramp(&buffer, pass, 1);
        }
        if (pass >= WARM_UPS) {
            check_stayed_on_gpu(before, SENDS);
        }
    }
    buffer_free(&buffer);
}

static void check_refused(const buffer_t *buffer, size_t bytes, MPI_Comm comm, const char *why)
{
    CHECK(MPI_Bsend(buffer->data, (int)bytes, MPI_BYTE, 1, 1, comm) != MPI_SUCCESS,
          "a send succeeded although %s", why);
}

/* The class of the error depends on the PML. On host buffers, some PMLs free the room before the
 * receive, and pml/ob1 delivers nothing more on a communicator after a send that it has refused. */
static void buffered_needs_room(void)
{
    buffer_t buffer = buffer_new(chosen_memory(), 2 * MIB), half = buffer;
    MPI_Comm refusing;
    MPI_Comm_dup(WORLD, &refusing);
    MPI_Comm_set_errhandler(refusing, MPI_ERRORS_RETURN);
    half.bytes = MIB;
    buffer_set_ramp(&buffer, SENDS ? 5 : 0, SENDS);
    if (SENDS) {
        check_refused(&buffer, MIB, refusing, "no buffer is attached");
        attach_room_for_one();
        check_refused(&buffer, 2 * MIB, refusing, "it is longer than the attached buffer");
        MPI_Bsend(buffer.data, MIB, MPI_BYTE, 1, 0, WORLD);
    }
    if (SENDS && !ON_HOST) {
        check_refused(&buffer, MIB, refusing, "another has the room");
        MPI_Send(NULL, 0, MPI_BYTE, 1, 2, refusing);
    }
    MPI_Barrier(WORLD);
    if (SENDS) {
        detach();
    } else {
        MPI_Recv(buffer.data, MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        buffer_check_ramp(&half, 5, 1);
    }
    if (!SENDS && !ON_HOST) {
        MPI_Status status;
        MPI_Recv(buffer.data, 2 * MIB, MPI_BYTE, 0, MPI_ANY_TAG, refusing, &status);
        CHECK(status.MPI_TAG == 2, "a send that was refused has arrived");
    }
    MPI_Comm_free(&refusing);
    buffer_free(&buffer);
}

/* A host message may have gone into the receiver's own memory by then. */
static void detach_waits_for_receive(void)
{
    MPI_Win window;
    _Atomic int *step = shared_counter(&window);
    buffer_t buffer = buffer_new(chosen_memory(), MIB);
    buffer_set_ramp(&buffer, SENDS ? 9 : 0, SENDS);
    if (SENDS) {
        attach_room_for_one();
        send_buffered(&buffer, 0);
    }
    MPI_Barrier(WORLD);
    if (SENDS) {
        detach();
        ++*step;
    } else {
        usleep(200000);
        CHECK(ON_HOST || *step == 0, "MPI_Buffer_detach returned before the receive");
        MPI_Recv(buffer.data, MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        buffer_check_ramp(&buffer, 9, 1);
    }
    MPI_Barrier(WORLD);
    buffer_free(&buffer);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"small", small_arrives},
        {"large", large_arrives},
        {"subarray", subarray_arrives},
        {"pool", pool_memory_arrives},
        {"early-receive", early_receive_waits_for_mpi},
        {"burst", burst_from_absent_sender},
        {"held-burst", burst_behind_kernel},
        {"later-kernel", later_kernel_holds_nothing_up},
        {"between-kernels", small_sends_between_kernels},
        {"replace", replace_stays_on_gpu},
        {"buffered", buffered_stays_on_gpu},
        {"no-room", buffered_needs_room},
        {"detach", detach_waits_for_receive},
    };
    test_setup(argc, argv);
    MPI_Init(NULL, NULL);
    if (!ON_HOST) {
        gpu_start();
    }
    test_run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
