/* What one-sided calls on device memory promise. CUDA starts after MPI_Init.
 * --staged: they must be right although they cannot stay on the GPU. */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/memory.h"
#include "tests/sim/sim.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NEXT ((world_rank + 1) % world_size)
#define PREVIOUS ((world_rank + world_size - 1) % world_size)
#define WHOLE(buffer) (buffer).data, (int)((buffer).bytes / 4), MPI_UINT32_T
#define AT_START(rank, buffer) rank, 0, (int)((buffer).bytes / 4), MPI_UINT32_T
#define CHECK_CLASS(call, class) CHECK(class_of(call) == (class), "%s gave no %s", #call, #class)

typedef struct {
    MPI_Win win;
    buffer_t memory;
} window_t;

static int class_of(int error)
{
    MPI_Error_class(error, &error);
    return error;
}

static buffer_t ramp_new(memory_t kind, size_t bytes, uint32_t first, uint32_t step)
{
    buffer_t buffer = buffer_new(kind, bytes);
    buffer_set_ramp(&buffer, first, step);
    return buffer;
}

/* Zeroed, with displacements in bytes. */
static window_t window_new(memory_t kind, size_t bytes)
{
    window_t window = {.memory = ramp_new(kind, bytes, 0, 0)};
    MPI_Win_create(window.memory.data, (MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &window.win);
    return window;
}

static void window_free(window_t *window)
{
    MPI_Win_free(&window->win);
    buffer_free(&window->memory);
}

static void close_passive_epoch(MPI_Win win)
{
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
}

/* Every value is drawn exactly once. */
static void shared_counter(void)
{
    int each = (int)option_number("draws", 10000), total = each * world_size;
    window_t window = window_new(MEMORY_DEVICE, 4);
    buffer_t one = ramp_new(MEMORY_DEVICE, 4, 1, 0);
    buffer_t drawn = buffer_new(world_rank % 2 ? MEMORY_HOST : MEMORY_DEVICE, 4 * (size_t)each);
    MPI_Win_lock_all(0, window.win);
    for (size_t i = 0; i < (size_t)each; i++) {
        MPI_Fetch_and_op(one.data, drawn.data + 4 * i, MPI_UINT32_T, 0, 0, MPI_SUM, window.win);
        MPI_Win_flush(0, window.win);
    }
    close_passive_epoch(window.win);
    buffer_check_ramp(&window.memory, world_rank == 0 ? total : 0, 0);
    uint32_t *values = test_allocate((size_t)each, 4);
    int *times = test_allocate((size_t)total, sizeof *times);
    buffer_read(&drawn, 0, values, drawn.bytes);
    for (int i = 0; i < each; i++) {
        CHECK(values[i] < (uint32_t)total, "drew %u", values[i]);
        times[values[i]]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, times, total, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < total; i++) {
        CHECK(times[i] == 1, "%d was drawn %d times", i, times[i]);
    }
    free(times);
    free(values);
    buffer_free(&drawn);
    buffer_free(&one);
    window_free(&window);
}

static void *accumulate_often(void *argument)
{
    const window_t *window = argument;
    gpu_start();
    buffer_t on_device = ramp_new(MEMORY_DEVICE, window->memory.bytes, 0, 1);
    buffer_t on_host = ramp_new(MEMORY_HOST, window->memory.bytes, 0, 1);
    for (int i = 0; i < 40; i++) {
        const buffer_t *sent = i % 4 == 3 ? &on_host : &on_device;
        MPI_Accumulate(WHOLE(*sent), AT_START((i + world_rank) % world_size, *sent), MPI_SUM,
                       window->win);
        if (i % 3 == 0) {
            MPI_Win_flush_all(window->win);
        }
    }
    buffer_t fetched = buffer_new(MEMORY_DEVICE, window->memory.bytes);
    MPI_Request request;
    MPI_Rget_accumulate(WHOLE(on_device), WHOLE(fetched), AT_START(NEXT, fetched), MPI_SUM,
                        window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush_all(window->win);
    buffer_free(&fetched);
    buffer_free(&on_device);
    buffer_free(&on_host);
    return NULL;
}

/* Kernels and the host's arithmetic meet at the same elements. */
static void contend(int threads)
{
    pthread_t others[3];
    window_t window = window_new(MEMORY_DEVICE, 64 * KIB);
    MPI_Win_lock_all(0, window.win);
    for (int i = 1; i < threads; i++) {
        pthread_create(&others[i - 1], NULL, accumulate_often, &window);
    }
    accumulate_often(&window);
    for (int i = 1; i < threads; i++) {
        pthread_join(others[i - 1], NULL);
    }
    close_passive_epoch(window.win);
    buffer_check_ramp(&window.memory, 0, 41 * (uint32_t)threads);
    window_free(&window);
}

static void contended(void)
{
    contend(1);
}

static void from_threads(void)
{
    contend(3);
}

static void outside_the_window(void)
{
    for (int step = 0; step < 3; step++) {
        buffer_t all = ramp_new(step == 2 ? MEMORY_HOST : MEMORY_DEVICE, 3 * KIB, 7, 1);
        buffer_t own = ramp_new(step == 1 ? MEMORY_HOST : MEMORY_DEVICE, 2 * KIB, 9000, 1);
        MPI_Win win;
        MPI_Datatype backwards;
        MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
        MPI_Type_commit(&backwards);
        MPI_Win_create(all.data + KIB, KIB, 4, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        MPI_Win_lock_all(0, win);
        for (int rank = 0; rank < world_size; rank++) {
            const int range = MPI_ERR_RMA_RANGE;
            char *data = own.data;
            CHECK_CLASS(MPI_Put(data, 257, MPI_INT, rank, 0, 257, MPI_INT, win), range);
            CHECK_CLASS(MPI_Put(data, 2, MPI_INT, rank, 0, 1, backwards, win), range);
            CHECK_CLASS(MPI_Put(data, 1, MPI_INT, rank, 1L << 62, 1, MPI_INT, win), range);
            CHECK_CLASS(MPI_Get(data, 2, MPI_INT, rank, 255, 2, MPI_INT, win), range);
            CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, rank, 256, 1, MPI_INT, MPI_SUM, win),
                        range);
            CHECK_CLASS(MPI_Fetch_and_op(data, data + 8, MPI_LONG, rank, 255, MPI_SUM, win), range);
        }
        close_passive_epoch(win);
        buffer_check_ramp(&all, 7, 1);
        buffer_check_ramp(&own, 9000, 1);
        MPI_Type_free(&backwards);
        MPI_Win_free(&win);
        buffer_free(&own);
        buffer_free(&all);
    }
}

static void outside_an_epoch(void)
{
    window_t window = window_new(MEMORY_DEVICE, KIB);
    buffer_t sent = ramp_new(MEMORY_DEVICE, KIB, 1, 1);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Put(WHOLE(sent), AT_START(NEXT, sent), window.win), MPI_ERR_RMA_SYNC);
    MPI_Request request;
    CHECK_CLASS(MPI_Rput(WHOLE(sent), AT_START(NEXT, sent), window.win, &request),
                MPI_ERR_RMA_SYNC);
    MPI_Win_fence(0, window.win);
    buffer_check_ramp(&window.memory, 0, 0);
    buffer_free(&sent);
    window_free(&window);
}

/* An address is attached again with other memory behind it, and is out of range in between. */
static void attach_and_detach(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    buffer_t sent = buffer_new(MEMORY_DEVICE, 8 * KIB);
    for (uint32_t step = 0; step < 6; step++) {
        buffer_t memory = ramp_new(step == 3 ? MEMORY_HOST : MEMORY_DEVICE, sent.bytes, 0, 0);
        MPI_Aint address = (MPI_Aint)memory.data;
        CHECK_CLASS(MPI_Win_attach(win, memory.data, (MPI_Aint)memory.bytes), MPI_SUCCESS);
        MPI_Sendrecv_replace(&address, 1, MPI_AINT, PREVIOUS, 0, NEXT, 0, WORLD, MPI_STATUS_IGNORE);
        for (uint32_t attached = 2; attached-- > 0;) {
            buffer_set_ramp(&sent, attached * (step + 1), 1);
            MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, win);
            int error = MPI_Put(WHOLE(sent), NEXT, address, (int)sent.bytes / 4, MPI_UINT32_T, win);
            int later = MPI_Win_unlock(NEXT, win);
            CHECK_CLASS(error ? error : later, attached ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
            MPI_Barrier(WORLD);
            buffer_check_ramp(&memory, step + 1, 1);
            CHECK(!attached || MPI_Win_detach(win, memory.data) == MPI_SUCCESS, "detaching failed");
            MPI_Barrier(WORLD);
        }
        buffer_free(&memory);
    }
    for (size_t i = 0; i <= 256; i++) {
        CHECK_CLASS(MPI_Win_attach(win, sent.data + 8 * i, 8),
                    i < 256 ? MPI_SUCCESS : MPI_ERR_RMA_ATTACH);
    }
    MPI_Win_free(&win);
    buffer_free(&sent);
}

/* Every kind of atomic call, on device memory and then on host memory in the same window. */
static void atomic_calls_on_attached_memory(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    buffer_t memory[] = {ramp_new(MEMORY_DEVICE, 4, 0, 0), ramp_new(MEMORY_HOST, 4, 0, 0)};
    for (size_t i = 0; i < LENGTH(memory); i++) {
        uint32_t one = 1, three = 3, ten = 10, seen[3] = {0};
        MPI_Aint address = (MPI_Aint)memory[i].data;
        MPI_Win_attach(win, memory[i].data, 4);
        MPI_Sendrecv_replace(&address, 1, MPI_AINT, PREVIOUS, 0, NEXT, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock_all(0, win);
        MPI_Accumulate(&one, 1, MPI_UINT32_T, NEXT, address, 1, MPI_UINT32_T, MPI_SUM, win);
        MPI_Win_flush(NEXT, win);
        MPI_Fetch_and_op(&one, &seen[0], MPI_UINT32_T, NEXT, address, MPI_SUM, win);
        MPI_Win_flush(NEXT, win);
        MPI_Get_accumulate(&one, 1, MPI_UINT32_T, &seen[1], 1, MPI_UINT32_T, NEXT, address, 1,
                           MPI_UINT32_T, MPI_SUM, win);
        MPI_Win_flush(NEXT, win);
        MPI_Compare_and_swap(&ten, &three, &seen[2], MPI_UINT32_T, NEXT, address, win);
        close_passive_epoch(win);
        CHECK(seen[0] == 1 && seen[1] == 2 && seen[2] == 3, "fetched %u, %u and %u", seen[0],
              seen[1], seen[2]);
        buffer_check_ramp(&memory[i], ten, 0);
    }
    MPI_Win_free(&win);
    buffer_free(&memory[0]);
    buffer_free(&memory[1]);
}

static void an_epoch_shares_launches(void)
{
    enum {
        PUTS = 26,
        BYTES = 512
    };
    window_t window = window_new(MEMORY_DEVICE, (size_t)PUTS * BYTES);
    buffer_t sent = ramp_new(MEMORY_DEVICE, window.memory.bytes, world_rank, 1);
    for (int pass = 0; pass < 2; pass++) {
        size_t direct = plugin_level("osc_cuda_direct_calls");
        size_t staged = plugin_level("osc_cuda_staged_calls");
        MPI_Win_fence(0, window.win);
        uint64_t launches = sim_control() != NULL ? sim_control()->calls("cuLaunchKernel") : 0;
        for (MPI_Aint at = 0; at < (MPI_Aint)sent.bytes; at += BYTES) {
            MPI_Put(sent.data + at, BYTES, MPI_BYTE, NEXT, at, BYTES, MPI_BYTE, window.win);
        }
        MPI_Win_fence(0, window.win);
        buffer_check_ramp(&window.memory, PREVIOUS, 1);
        direct = plugin_level("osc_cuda_direct_calls") - direct;
        staged = plugin_level("osc_cuda_staged_calls") - staged;
        CHECK(pass == 0 || (option_number("staged", 0) ? staged : direct) == PUTS,
              "%zu were direct and %zu staged", direct, staged);
        if (pass > 0 && direct > 0 && sim_control() != NULL) {
            launches = sim_control()->calls("cuLaunchKernel") - launches;
            CHECK(launches <= 2, "%d Puts took %d launches", PUTS, (int)launches);
        }
    }
    buffer_free(&sent);
    window_free(&window);
}

/* Far more than a kernel's arguments hold, of which one is much longer than the others. */
static void puts_with_gaps_share_a_launch(void)
{
    enum {
        PUTS = 60,
        SHORT = 8,
        LONG = 100000,
        WORDS = (PUTS - 1) * SHORT + LONG
    };
    window_t window = window_new(MEMORY_DEVICE, 4 * (size_t)WORDS);
    buffer_t sent = ramp_new(MEMORY_DEVICE, 8 * (size_t)WORDS, world_rank, 1);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_UINT32_T, 0, 8, &spaced);
    MPI_Type_commit(&spaced);
    for (int pass = 0; pass < 2; pass++) {
        MPI_Win_fence(0, window.win);
        uint64_t launches = sim_control() != NULL ? sim_control()->calls("cuLaunchKernel") : 0;
        for (MPI_Aint i = 0; i < PUTS; i++) {
            int words = i < PUTS - 1 ? SHORT : LONG;
            MPI_Put(sent.data + 8 * i * SHORT, words, spaced, NEXT, 4 * i * SHORT, words,
                    MPI_UINT32_T, window.win);
        }
        MPI_Win_fence(0, window.win);
        if (pass > 0 && sim_control() != NULL) {
            launches = sim_control()->calls("cuLaunchKernel") - launches;
            CHECK(launches == 1, "%d Puts took %d launches", PUTS, (int)launches);
        }
        buffer_check_ramp(&window.memory, PREVIOUS, 2);
        buffer_set_ramp(&window.memory, 0, 0);
    }
    MPI_Type_free(&spaced);
    buffer_free(&sent);
    window_free(&window);
}

/* The longest takes several bounce buffers, and ends inside one. */
static void allocated_window(void)
{
    static const size_t sizes[] = {4, 300 * KIB, 3 * MIB + 20};
    for (int i = 0; i < LENGTH(sizes); i++) {
        buffer_t sent = ramp_new(MEMORY_DEVICE, sizes[i], world_rank, 3);
        buffer_t fetched = ramp_new(MEMORY_DEVICE, sizes[i], 0, 0);
        int words = (int)(sizes[i] / 4);
        uint32_t *memory = NULL;
        MPI_Win win;
        MPI_Request request;
        MPI_Win_allocate(4 * ((MPI_Aint)words + 2), 4, MPI_INFO_NULL, WORLD, &memory, &win);
        memory[0] = memory[words + 1] = 77;
        MPI_Win_fence(0, win);
        MPI_Put(WHOLE(sent), NEXT, 1, words, MPI_UINT32_T, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        for (int word = 0; word < words; word++) {
            CHECK(memory[word + 1] == (uint32_t)(PREVIOUS + 3 * word), "word %d is wrong", word);
        }
        CHECK(memory[0] == 77 && memory[words + 1] == 77, "the Put wrote outside its target");
        MPI_Win_lock_all(0, win);
        MPI_Rget(WHOLE(fetched), NEXT, 1, words, MPI_UINT32_T, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        buffer_check_ramp(&fetched, world_rank, 3);
        close_passive_epoch(win);
        MPI_Win_free(&win);
        buffer_free(&fetched);
        buffer_free(&sent);
    }
}

/* A target that serves these updates them slice by slice. */
static void long_accumulate(void)
{
    window_t window = window_new(MEMORY_DEVICE, MIB + 12);
    buffer_t sent = ramp_new(MEMORY_DEVICE, window.memory.bytes, 5, 1);
    buffer_t fetched = buffer_new(MEMORY_DEVICE, window.memory.bytes);
    MPI_Win_fence(0, window.win);
    MPI_Accumulate(WHOLE(sent), AT_START(NEXT, sent), MPI_SUM, window.win);
    MPI_Get_accumulate(WHOLE(sent), WHOLE(fetched), AT_START(NEXT, sent), MPI_SUM, window.win);
    MPI_Win_fence(0, window.win);
    buffer_check_ramp(&fetched, 5, 1);
    buffer_check_ramp(&window.memory, 10, 2);
    buffer_free(&fetched);
    buffer_free(&sent);
    window_free(&window);
}

static void freeing_unmaps(void)
{
    window_t window = window_new(MEMORY_DEVICE, 8 * MIB);
    buffer_t sent = ramp_new(MEMORY_DEVICE, KIB, 1, 1);
    MPI_Win_lock_all(0, window.win);
    MPI_Put(WHOLE(sent), AT_START(NEXT, sent), window.win);
    close_passive_epoch(window.win);
    CHECK(plugin_level("mapped_bytes") >= 8 * MIB, "the window was not mapped");
    MPI_Win_free(&window.win);
    size_t mapped = plugin_level("mapped_bytes");
    MPI_Barrier(WORLD);
    buffer_free(&window.memory);
    for (int tries = 0; plugin_level("mapped_bytes") + 8 * MIB > mapped; tries++) {
        CHECK(tries < 1000, "the window is still mapped after 10 s");
        usleep(10000);
    }
    buffer_free(&sent);
}

/* Rank 0 watches its window and makes no MPI call until rank 1's whole epoch has shown there. */
static void target_outside_mpi(void)
{
    window_t window = window_new(MEMORY_DEVICE, 16 * KIB);
    buffer_t own = ramp_new(MEMORY_DEVICE, window.memory.bytes, 5, 1);
    uint32_t word = 0;
    MPI_Barrier(WORLD);
    if (world_rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        MPI_Put(WHOLE(own), AT_START(0, own), window.win);
        MPI_Win_flush(0, window.win);
        MPI_Accumulate(WHOLE(own), AT_START(0, own), MPI_SUM, window.win);
        MPI_Win_flush(0, window.win);
        MPI_Get(WHOLE(own), AT_START(0, own), window.win);
        MPI_Win_unlock(0, window.win);
        buffer_check_ramp(&own, 10, 2);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.win);
        MPI_Fetch_and_op(&(uint32_t){1}, &word, MPI_UINT32_T, 0, 0, MPI_SUM, window.win);
        MPI_Win_unlock(0, window.win);
    }
    while (world_rank == 0 && word != 11) {
        usleep(1000);
        buffer_read(&window.memory, 0, &word, sizeof word);
    }
    buffer_free(&own);
    window_free(&window);
}

/* The application fills memory on the default stream, behind a kernel, and does not wait. */
static void behind_the_default_stream(void)
{
    hold_t *hold = hold_new();
    window_t window = window_new(MEMORY_DEVICE, 8 * KIB);
    buffer_t own = buffer_new(MEMORY_DEVICE, window.memory.bytes);
    MPI_Win_fence(0, window.win);
    for (uint32_t step = 1; step <= 4; step++) {
        bool fetches = step > 2;
        const buffer_t *source = fetches ? &window.memory : &own;
        if (world_rank == 0) {
            hold_briefly(hold, NULL);
        }
        CU(cuMemsetD32Async(device_address(source->data), step, source->bytes / 4, NULL));
        if (fetches) {
            MPI_Win_fence(0, window.win);
            MPI_Get(WHOLE(own), AT_START(NEXT, own), window.win);
        } else if (step == 1) {
            MPI_Put(WHOLE(own), AT_START(NEXT, own), window.win);
        } else {
            MPI_Accumulate(WHOLE(own), AT_START(NEXT, own), MPI_MAX, window.win);
        }
        MPI_Win_fence(0, window.win);
        buffer_check_ramp(fetches ? &own : &window.memory, step, 0);
        if (world_rank == 0) {
            hold_release(hold);
        }
        MPI_Win_fence(0, window.win);
    }
    hold_free(hold);
    buffer_free(&own);
    window_free(&window);
}

/* The same for an origin whose type begins in host memory. The window is on the host. */
static void mixed_origin_behind_the_default_stream(void)
{
    static uint32_t first = 7;
    hold_t *hold = hold_new();
    buffer_t rest = ramp_new(MEMORY_DEVICE, 8 * KIB, 0, 0);
    window_t window = window_new(MEMORY_HOST, sizeof first + rest.bytes);
    MPI_Datatype type;
    MPI_Type_create_hindexed(2, (int[]){1, (int)(rest.bytes / 4)},
                             (MPI_Aint[]){(MPI_Aint)&first, (MPI_Aint)rest.data}, MPI_UINT32_T,
                             &type);
    MPI_Type_commit(&type);
    MPI_Win_fence(0, window.win);
    if (world_rank == 0) {
        hold_briefly(hold, NULL);
    }
    CU(cuMemsetD32Async(device_address(rest.data), first, rest.bytes / 4, NULL));
    MPI_Put(MPI_BOTTOM, 1, type, AT_START(NEXT, window.memory), window.win);
    MPI_Win_fence(0, window.win);
    buffer_check_ramp(&window.memory, first, 0);
    if (world_rank == 0) {
        hold_release(hold);
    }
    MPI_Type_free(&type);
    hold_free(hold);
    buffer_free(&rest);
    window_free(&window);
}

/* The first access, which loads kernels and maps memory, does not wait for unrelated work. */
static void beside_a_kernel(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    hold_t *hold = hold_new();
    buffer_t sent = ramp_new(MEMORY_DEVICE, 8 * KIB, 1, 1);
    buffer_t memory = ramp_new(MEMORY_DEVICE, sent.bytes, 0, 0);
    MPI_Win win;
    hold_start(hold, stream);
    MPI_Win_create(memory.data, (MPI_Aint)memory.bytes, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(WHOLE(sent), AT_START(NEXT, sent), win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(WHOLE(sent), AT_START(NEXT, sent), MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    hold_release(hold);
    buffer_check_ramp(&memory, 2, 2);
    hold_free(hold);
    CU(cuStreamDestroy(stream));
    buffer_free(&memory);
    buffer_free(&sent);
}

static void strict_mode(void)
{
    window_t window = window_new(MEMORY_DEVICE, 8 * KIB);
    buffer_t sent = ramp_new(MEMORY_DEVICE, window.memory.bytes, 1, 1);
    buffer_t managed = ramp_new(MEMORY_MANAGED, sent.bytes, 9, 9);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window.win);
    CHECK_CLASS(MPI_Put(WHOLE(sent), AT_START(NEXT, sent), window.win), MPI_SUCCESS);
    if (world_rank == 0) {
        CHECK_CLASS(MPI_Put(WHOLE(managed), AT_START(NEXT, sent), window.win),
                    MPI_ERR_UNSUPPORTED_OPERATION);
    }
    close_passive_epoch(window.win);
    buffer_check_ramp(&window.memory, 1, 1);
    buffer_free(&managed);
    buffer_free(&sent);
    window_free(&window);
}

static void host_memory_is_left_alone(void)
{
    size_t before = plugin_level("osc_cuda_direct_calls") + plugin_level("osc_cuda_staged_calls");
    window_t window = window_new(MEMORY_HOST, 8 * KIB);
    buffer_t sent = ramp_new(MEMORY_HOST, window.memory.bytes, 1, 1);
    MPI_Win_fence(0, window.win);
    MPI_Put(WHOLE(sent), AT_START(NEXT, sent), window.win);
    MPI_Win_fence(0, window.win);
    buffer_check_ramp(&window.memory, 1, 1);
    CHECK(plugin_level("osc_cuda_direct_calls") + plugin_level("osc_cuda_staged_calls") == before,
          "the plug-in took a call on host memory");
    buffer_free(&sent);
    window_free(&window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"beside", beside_a_kernel},
        {"counter", shared_counter},
        {"contended", contended},
        {"threads", from_threads},
        {"range", outside_the_window},
        {"epoch", outside_an_epoch},
        {"attach", attach_and_detach},
        {"attached-atomics", atomic_calls_on_attached_memory},
        {"together", an_epoch_shares_launches},
        {"table", puts_with_gaps_share_a_launch},
        {"allocated", allocated_window},
        {"long", long_accumulate},
        {"unmaps", freeing_unmaps},
        {"absent", target_outside_mpi},
        {"order", behind_the_default_stream},
        {"mixed-order", mixed_origin_behind_the_default_stream},
        {"strict", strict_mode},
        {"host", host_memory_is_left_alone},
    };
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
