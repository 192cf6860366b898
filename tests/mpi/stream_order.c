/*
 * Every call waits for earlier work on the default stream. For two ranks; CUDA starts after
 * MPI_Init. --green: all runs in a green context, which is destroyed before MPI_Finalize.
 */
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/ordered.h"

#define WORLD MPI_COMM_WORLD
#define OTHER (1 - world_rank)
#define WORDS(buffer) (int)((buffer).bytes / 4), MPI_UINT32_T

/* cuda.h declares it only for programs that are built for the per-thread default stream. */
CUresult cuMemcpyDtoD_v2_ptds(CUdeviceptr to, CUdeviceptr from, size_t bytes);

static const size_t sizes[] = {4, 8 * KIB, MIB};
static hold_t *hold;

/* On one rank, so that the other is ready first. */
static void fill_late(int rank, const buffer_t *buffer, uint32_t value)
{
    if (world_rank == rank)
        hold_briefly(hold, NULL);
    CU(cuMemsetD32Async(device_address(buffer->data), value, buffer->bytes / 4, NULL));
}

static void settle(int rank)
{
    if (world_rank == rank)
        hold_release(hold);
    CU(cuStreamSynchronize(NULL));
    MPI_Barrier(WORLD);
}

static void send_in_form(int form, const buffer_t *buffer)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == 0) {
        MPI_Send(buffer->data, WORDS(*buffer), 1, 0, WORLD);
    } else if (form == 1) {
        MPI_Issend(buffer->data, WORDS(*buffer), 1, 0, WORLD, &request);
    } else {
        MPI_Send_init(buffer->data, WORDS(*buffer), 1, 0, WORLD, &request);
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

static void receive_in_form(int form, const buffer_t *buffer)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message;
    if (form == 0) {
        MPI_Recv(buffer->data, WORDS(*buffer), 0, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (form == 1) {
        MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(buffer->data, WORDS(*buffer), &message, &request);
    } else {
        MPI_Recv_init(buffer->data, WORDS(*buffer), 0, 0, WORLD, &request);
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

/* A send carries what the stream writes, and what the stream writes does not replace a message. */
static void messages(void)
{
    for (int i = 0; i < LENGTH(sizes); i++) {
        buffer_t buffer = buffer_new(MEMORY_DEVICE, sizes[i]);
        for (uint32_t step = 0; step < 6; step++) {
            int late = (int)step % 2;
            test_note("%zu bytes in form %u, with rank %d late", sizes[i], step / 2, late);
            fill_late(late, &buffer, world_rank == 0 ? 10 + step : 0);
            (world_rank == 0 ? send_in_form : receive_in_form)((int)step / 2, &buffer);
            settle(late);
            buffer_check_ramp(&buffer, 10 + step, 0);
        }
        buffer_free(&buffer);
    }
}

/* Later receives and probes do not get the message of a receive that waits for the stream. */
static void receives_keep_their_turn(void)
{
    buffer_t first = buffer_new(MEMORY_DEVICE, 4);
    for (int probes = 0; probes < 2; probes++) {
        uint32_t second[2] = {0};
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
        int count = 2;
        fill_late(1, &first, 0);
        if (world_rank == 0) {
            MPI_Send((uint32_t[]){1}, 1, MPI_UINT32_T, 1, 5, WORLD);
            MPI_Send((uint32_t[]){2, 2}, 2, MPI_UINT32_T, 1, 5, WORLD);
        } else {
            MPI_Irecv(first.data, WORDS(first), MPI_ANY_SOURCE, 5, WORLD, &request);
            if (probes) {
                MPI_Probe(0, MPI_ANY_TAG, WORLD, &status);
                MPI_Get_count(&status, MPI_UINT32_T, &count);
            }
            MPI_Recv(second, 2, MPI_UINT32_T, 0, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
            CHECK(count == 2 && second[1] == 2, "a later call got the first message");
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        settle(1);
        buffer_check_ramp(&first, (uint32_t)world_rank, 0);
    }
    buffer_free(&first);
}

static void waiting_receive_is_cancelled(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, KIB);
    MPI_Request request;
    MPI_Status status;
    int cancelled = 0;
    fill_late(world_rank, &buffer, 3);
    MPI_Irecv(buffer.data, WORDS(buffer), OTHER, 6, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled, "the receive was not cancelled");
    settle(world_rank);
    buffer_check_ramp(&buffer, 3, 0);
    buffer_free(&buffer);
}

static void collectives(void)
{
    for (int i = 0; i < LENGTH(sizes); i++) {
        buffer_t buffer = buffer_new(MEMORY_DEVICE, sizes[i]);
        for (uint32_t step = 0; step < 4; step++) {
            int late = (int)step % 2;
            MPI_Request request = MPI_REQUEST_NULL;
            test_note("%zu bytes, step %u", sizes[i], step);
            fill_late(late, &buffer, world_rank == 0 ? 10 + step : 1);
            if (step < 2)
                MPI_Allreduce(MPI_IN_PLACE, buffer.data, WORDS(buffer), MPI_MAX, WORLD);
            else
                MPI_Ibcast(buffer.data, WORDS(buffer), 0, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            settle(late);
            buffer_check_ramp(&buffer, 10 + step, 0);
        }
        buffer_free(&buffer);
    }
}

/* Rank 0 writes into a window in device memory, and then into one in host memory. */
static void windows(void)
{
    buffer_t sent = buffer_new(MEMORY_DEVICE, 8 * KIB);
    for (uint32_t step = 0; step < 6; step++) {
        buffer_t memory = buffer_new(step < 4 ? MEMORY_DEVICE : MEMORY_HOST, sent.bytes);
        int late = step / 2 == 1;
        MPI_Win win;
        test_note("step %u", step);
        buffer_set_ramp(&memory, 0, 0);
        MPI_Win_create(memory.data, (MPI_Aint)memory.bytes, 1, MPI_INFO_NULL, WORLD, &win);
        if (late == 1 && world_rank == 1)
            fill_late(1, &memory, 1);
        MPI_Win_fence(0, win);
        if (world_rank == 0) {
            fill_late(late, &sent, 10 + step);
            if (step % 2 == 0)
                MPI_Put(sent.data, WORDS(sent), 1, 0, WORDS(sent), win);
            else
                MPI_Accumulate(sent.data, WORDS(sent), 1, 0, WORDS(sent), MPI_MAX, win);
        }
        MPI_Win_fence(0, win);
        settle(late);
        buffer_check_ramp(&memory, world_rank == 1 ? 10 + step : 0, 0);
        MPI_Win_free(&win);
        buffer_free(&memory);
    }
    buffer_free(&sent);
}

static void packing(void)
{
    buffer_t data = buffer_new(MEMORY_DEVICE, KIB), packed = buffer_new(MEMORY_HOST, KIB);
    int position = 0;
    fill_late(world_rank, &data, 4);
    MPI_Pack(data.data, WORDS(data), packed.data, KIB, &position, WORLD);
    buffer_check_ramp(&packed, 4, 0);
    settle(world_rank);
    buffer_free(&data);
    buffer_free(&packed);
}

/* Such a copy returns early, unless MPI has asked CUDA to wait for copies to this buffer. */
static void blocking_copy_on_another_stream(void)
{
    static const memory_t kinds[] = {MEMORY_DEVICE, MEMORY_POOL, MEMORY_VIRTUAL};
    for (uint32_t step = 0; step < 12; step++) {
        memory_t kind = kinds[step / 4];
        buffer_t source = buffer_new(kind, sizes[1 + step % 2]);
        /* CUDA can wait for copies to the other kinds only once MPI has met one on an idle GPU. */
        if (step == 4)
            MPI_Bcast(source.data, WORDS(source), 0, WORLD);
        buffer_t buffer = buffer_new(kind, source.bytes);
        for (uint32_t value = 1; value <= 2; value++) {
            test_note("%zu bytes of %s memory, copy %u", buffer.bytes, memory_name(kind), value);
            buffer_set_ramp(&source, value, 1);
            buffer_set_ramp(&buffer, 0, 0);
            if (world_rank == 0) {
                hold_briefly(hold, CU_STREAM_PER_THREAD);
                CU(cuMemcpyDtoD_v2_ptds(device_address(buffer.data), device_address(source.data),
                                        source.bytes));
            }
            if (step / 2 % 2 == 0)
                MPI_Bcast(buffer.data, WORDS(buffer), 0, WORLD);
            else
                (world_rank == 0 ? send_in_form : receive_in_form)(0, &buffer);
            settle(0);
            buffer_check_ramp(&buffer, value, 1);
        }
        buffer_free(&source);
        buffer_free(&buffer);
    }
}

static void enqueued(void)
{
    CUstream stream = stream_new();
    MPI_Comm comm = stream_comm_of(WORLD, stream);
    sum_t sum = sum_new(MEMORY_DEVICE, 8 * KIB);
    sum_load(&sum, comm, 5);
    CHECK(sum_enqueue(&sum, comm) == MPI_SUCCESS, "the call failed");
    CU(cuStreamSynchronize(stream));
    sum_check(&sum);
    MPI_Comm_free(&comm);
    sum_free(&sum);
    CU(cuStreamDestroy(stream));
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"messages", messages},
                                        {"turns", receives_keep_their_turn},
                                        {"cancel", waiting_receive_is_cancelled},
                                        {"collectives", collectives},
                                        {"windows", windows},
                                        {"packing", packing},
                                        {"copy", blocking_copy_on_another_stream},
                                        {"enqueued", enqueued}};
    test_setup(argc, argv);
    MPI_Init(NULL, NULL);
    gpu_start();
    void *green = NULL;
    if (option_number("green", 0)) {
        green = gpu_create_green_context();
        /* So that the primary context ends with the green one. */
        CU(cuDevicePrimaryCtxRelease(gpu_device()));
    }
    hold = hold_new();
    test_run_cases(cases, LENGTH(cases));
    hold_free(hold);
    if (green != NULL)
        gpu_destroy_green_context(green);
    return MPI_Finalize();
}
