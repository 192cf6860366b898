/* Memory as frameworks' allocators hand it out. All ranks are on one GPU. */
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/sums.h"
#include "tests/sim/sim.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define PIECE (2 * MIB)
#define NEXT ((world_rank + 1) % world_size)
#define PREVIOUS ((world_rank + world_size - 1) % world_size)

/* As in PyTorch's expandable segments, far more addresses are reserved than are ever mapped. */
static const size_t reserved_bytes = 16384 * MIB;

static CUdeviceptr segment_new(void)
{
    CUdeviceptr base;
    CU(cuMemAddressReserve(&base, reserved_bytes, 0, 0, 0));
    return base;
}

static void map_pieces(CUdeviceptr base, size_t first, size_t count, bool shareable)
{
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu_device()};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          shareable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                                                    : CU_MEM_HANDLE_TYPE_NONE,
                                      .location = location};
    CUmemAccessDesc access = {.location = location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    for (size_t i = first; i < first + count; i++) {
        CUmemGenericAllocationHandle handle;
        CU(cuMemCreate(&handle, PIECE, &properties, 0));
        CU(cuMemMap(base + i * PIECE, PIECE, 0, handle, 0));
        CU(cuMemRelease(handle));
    }
    CU(cuMemSetAccess(base + first * PIECE, count * PIECE, &access, 1));
}

static void unmap_pieces(CUdeviceptr base, size_t first, size_t count)
{
    CU(cuCtxSynchronize());
    for (size_t i = first; i < first + count; i++)
        CU(cuMemUnmap(base + i * PIECE, PIECE));
}

static void segment_free(CUdeviceptr base, size_t pieces)
{
    unmap_pieces(base, 0, pieces);
    CU(cuMemAddressFree(base, reserved_bytes));
}

static buffer_t part_of(CUdeviceptr base, size_t offset, size_t bytes)
{
    return (buffer_t){.data = (char *)(uintptr_t)(base + offset), bytes, MEMORY_VIRTUAL};
}

static sum_t sum_in(CUdeviceptr base, size_t input, size_t output, size_t bytes)
{
    return (sum_t){part_of(base, input, bytes), part_of(base, output, bytes),
                   .count = (int)(bytes / 4)};
}

static void pass_on(const sum_t *pair, uint32_t salt)
{
    buffer_set_ramp(&pair->send, salt + (uint32_t)world_rank, 1);
    MPI_Sendrecv(pair->send.data, pair->count, MPI_UINT32_T, NEXT, 0, pair->receive.data,
                 pair->count, MPI_UINT32_T, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    buffer_check_ramp(&pair->receive, salt + (uint32_t)PREVIOUS, 1);
}

static size_t most_mapped(void)
{
    uint64_t bytes = plugin_level("mapped_bytes");
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_MAX, WORLD);
    return bytes;
}

static void await_mapped(size_t at_most)
{
    for (int i = 0; most_mapped() > at_most; i++) {
        CHECK(i < 1000, "freed pieces are still mapped after 10 s");
        usleep(10000);
    }
}

/* Has all scratch mapped that later calls could use, and returns how much is mapped then. */
static size_t map_scratch(void)
{
    sum_t pair = sum_new(MEMORY_POOL, 8 * MIB);
    sum_run(&pair, WORLD, 1);
    pass_on(&pair, 1);
    sum_free(&pair);
    sum_once(WORLD, MEMORY_POOL, 64 * KIB, NULL);
    return most_mapped();
}

/* Buffers begin and end anywhere, differently on each rank, and pieces are replaced in between. */
static void overlapping_buffers(void)
{
    enum {
        PIECES = 8
    };
    const size_t half = PIECES / 2 * PIECE;
    size_t before = map_scratch(), most = 0;
    uint64_t common = 1, own = random_fork(2, (uint64_t)world_rank);
    CUdeviceptr base = segment_new();
    map_pieces(base, 0, PIECES, true);
    for (uint32_t step = 0; step < 60; step++) {
        size_t bytes = 4 * (size_t)(1 + random_below(&common, (int)(5 * MIB / 4)));
        int places = (int)((half - bytes) / 4);
        size_t input = 4 * (size_t)random_below(&own, places);
        sum_t pair = sum_in(base, input, half + 4 * (size_t)random_below(&own, places), bytes);
        test_note("step %u, with %zu bytes from %zu", step, bytes, input);
        if (step % 2 == 0)
            sum_run(&pair, WORLD, step);
        else
            pass_on(&pair, step);
        size_t mapped = most_mapped();
        most = mapped > most ? mapped : most;
        if (step % 7 == 6) {
            size_t piece = (size_t)random_below(&own, PIECES);
            unmap_pieces(base, piece, 1);
            map_pieces(base, piece, 1, true);
        }
    }
    size_t all = (size_t)(world_size - 1) * PIECES * PIECE;
    CHECK(most > before + all / 2, "only %zu bytes of pieces were mapped", most - before);
    /* A replaced piece may stay mapped for a moment, and scratch may have grown. */
    CHECK(most <= before + all + 16 * MIB, "%zu bytes were mapped, so some twice", most - before);
    segment_free(base, PIECES);
    await_mapped(most - all / 2);
}

static void piece_that_cannot_be_shared(void)
{
    CUdeviceptr base = segment_new();
    map_pieces(base, 0, 1, true);
    map_pieces(base, 1, 1, false);
    map_pieces(base, 2, 4, true);
    sum_t pair = sum_in(base, MIB, 3 * PIECE + MIB, 2 * PIECE);
    for (uint32_t step = 0; step < 5; step++) {
        sum_run(&pair, WORLD, step);
        pass_on(&pair, step);
    }
    segment_free(base, 6);
}

static size_t files_beyond_select(void)
{
    glob_t files = {0};
    size_t count = 0;
    glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        count += strtol(strrchr(files.gl_pathv[i], '/') + 1, NULL, 10) >= FD_SETSIZE;
    globfree(&files);
    return count;
}

static void put_across_seam(MPI_Win win, CUdeviceptr base, size_t piece, uint32_t salt)
{
    size_t offset = piece * PIECE - KIB, direct = plugin_level("osc_cuda_direct_calls");
    buffer_t sent = buffer_new(MEMORY_DEVICE, 2 * KIB), arrived = part_of(base, offset, 2 * KIB);
    buffer_set_ramp(&sent, salt + (uint32_t)world_rank, 1);
    MPI_Win_fence(0, win);
    MPI_Put(sent.data, 2 * KIB, MPI_BYTE, NEXT, (MPI_Aint)offset, 2 * KIB, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    buffer_check_ramp(&arrived, salt + (uint32_t)PREVIOUS, 1);
    CHECK(plugin_level("osc_cuda_direct_calls") == direct + 1, "the window was not mapped");
    buffer_free(&sent);
}

/* The allocator gives other pieces of the segment back meanwhile, and the program forks. */
static void window_of_many_pieces(void)
{
    size_t pieces = (size_t)option_number("pieces", 200);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < 4 * (pieces + FD_SETSIZE))
        test_skip("the hard limit on open files is too low");
    CUdeviceptr base = segment_new();
    MPI_Win win;
    map_pieces(base, 0, pieces + 2, true);
    sum_t other = sum_in(base, pieces * PIECE - MIB, (pieces + 1) * PIECE, PIECE);
    for (uint32_t step = 0; step < 4; step++)
        sum_run(&other, WORLD, step);
    MPI_Win_create((void *)(uintptr_t)base, (MPI_Aint)(pieces * PIECE), 1, MPI_INFO_NULL, WORLD,
                   &win);
    put_across_seam(win, base, 1, 10);
    CHECK(files_beyond_select() >= pieces, "the pieces' files take descriptors from select()");

    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(files_beyond_select() > 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0, "a child keeps the pieces allocated");

    size_t mapped = most_mapped();
    unmap_pieces(base, pieces, 2);
    await_mapped(mapped - 2 * PIECE);
    put_across_seam(win, base, pieces - 1, 20);
    MPI_Win_free(&win);
    segment_free(base, pieces);
    await_mapped(mapped - pieces * PIECE);
    CHECK(files_beyond_select() == 0, "files of freed pieces are still open");
}

/* Returns the bits of the last sum, which another order of adding would change. */
static uint32_t use_new_buffers(int uses)
{
    static const float terms[] = {1e8F, 3, -1e8F, 5};
    buffer_t input = buffer_new(MEMORY_DEVICE, 4), output = buffer_new(MEMORY_DEVICE, 4);
    uint32_t bits = 0;
    buffer_write(&input, 0, &terms[world_rank % LENGTH(terms)], 4);
    for (int use = 0; use < uses; use++)
        MPI_Allreduce(input.data, output.data, 1, MPI_FLOAT, MPI_SUM, WORLD);
    buffer_read(&output, 0, &bits, 4);
    buffer_free(&input);
    buffer_free(&output);
    return bits;
}

/* Vector instructions on the host would saturate the sum, and let the NaN win. */
static void reduce_edge_cases(int uses)
{
    enum {
        COUNT = 512
    };
    uint8_t bytes[COUNT];
    float reals[COUNT];
    for (int i = 0; i < COUNT; i++) {
        bytes[i] = 200;
        reals[i] = world_rank == 0 ? 1 : NAN;
    }
    buffer_t sums = buffer_new(MEMORY_DEVICE, sizeof bytes);
    buffer_t maxima = buffer_new(MEMORY_DEVICE, sizeof reals);
    for (int use = 0; use < uses; use++) {
        uint8_t sum = 0;
        float maximum = 0;
        buffer_write(&sums, 0, bytes, sizeof bytes);
        buffer_write(&maxima, 0, reals, sizeof reals);
        MPI_Allreduce(MPI_IN_PLACE, sums.data, COUNT, MPI_UINT8_T, MPI_SUM, WORLD);
        MPI_Allreduce(MPI_IN_PLACE, maxima.data, COUNT, MPI_FLOAT, MPI_MAX, WORLD);
        buffer_read(&sums, 0, &sum, sizeof sum);
        buffer_read(&maxima, 0, &maximum, sizeof maximum);
        CHECK(sum == (uint8_t)(200 * world_size) && maximum == 1, "use %d gave %d and %g", use, sum,
              maximum);
    }
    buffer_free(&sums);
    buffer_free(&maxima);
}

static void short_lived_buffers(void)
{
    uint32_t mapped_bits = use_new_buffers(4);
    routes_t before = routes_now();
    for (int life = 0; life < 5; life++)
        CHECK(use_new_buffers(4) == mapped_bits, "a new buffer's sum has other bits");
    CHECK_ROUTE(before, "staged", 20);
    before = routes_now();
    CHECK(use_new_buffers(40) == mapped_bits, "a kept buffer's sum has other bits");
    CHECK(routes_since(before).shared == 25, "%ld of 40 calls on a kept buffer were on the GPU",
          routes_since(before).shared);
    reduce_edge_cases(20);
}

/* It has a job of its own, since asking for a counter closes the short cut of small calls. */
static void managed_pages_on_host(void)
{
    enum {
        MOST = 1000
    };
    buffer_t buffer = buffer_new(MEMORY_MANAGED, sizeof(int) * 2 * MOST);
    int *input = (int *)buffer.data, *output = input + MOST;
    uint64_t copies = 0;
    for (int step = 0; step < 24; step++) {
        if (step == 2 && sim_control()) /* set-up has made copies of its own */
            copies = sim_control()->calls("cuMemcpyAsync");
        int count = step % 2 == 0 ? 3 : MOST, kind = step / 2 % 4;
        bool is_root = world_rank == 1;
        for (int i = 0; i < MOST; i++) {
            input[i] = step + i;
            output[i] = kind == 1 ? input[i] : -1;
        }
        if (kind <= 1)
            MPI_Allreduce(kind == 1 ? MPI_IN_PLACE : input, output, count, MPI_INT, MPI_SUM, WORLD);
        else if (kind == 2)
            MPI_Reduce(input, is_root ? output : NULL, count, MPI_INT, MPI_SUM, 1, WORLD);
        else
            MPI_Exscan(input, output, count, MPI_INT, MPI_SUM, WORLD);
        int terms = kind == 3 ? world_rank : kind == 2 && !is_root ? 0 : world_size;
        for (int i = 0; i < MOST; i++) {
            int untouched = kind == 1 ? step + i : -1;
            CHECK(output[i] == (i < count && terms > 0 ? terms * (step + i) : untouched),
                  "result %d of step %d is %d", i, step, output[i]);
        }
    }
    CHECK(!sim_control() || sim_control()->calls("cuMemcpyAsync") == copies,
          "the driver copied pages that the CPU had");

    /* The pages are on the host, but one rank's default stream has yet to write them. */
    hold_t *hold = hold_new();
    input[0] = 1;
    if (world_rank == 0) {
        hold_briefly(hold, NULL);
        CU(cuMemsetD8Async(device_address(input), 0, sizeof *input, NULL));
    }
    MPI_Allreduce(input, output, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(output[0] == world_size - 1, "the sum is %d", output[0]);
    if (world_rank == 0)
        hold_release(hold);
    hold_free(hold);
    buffer_free(&buffer);
}

/* With the default thresholds, under MPS. */
static void default_pool(void)
{
    enum {
        MESSAGES = 26
    };
    sum_once(WORLD, MEMORY_POOL, 16, "staged");
    sum_once(WORLD, MEMORY_POOL, 4 * KIB, "shared");
    CHECK(plugin_level("device_bytes") <= 32 * MIB, "a small result went through scratch");
    sum_once(WORLD, MEMORY_POOL, 8 * MIB, "shared");

    sum_t pair = sum_new(MEMORY_POOL, MESSAGES * 512L);
    MPI_Request requests[2 * MESSAGES];
    size_t direct = plugin_level("direct_calls");
    for (uint32_t step = 0; step < 10; step++) {
        buffer_set_ramp(&pair.send, step + (uint32_t)world_rank, 1);
        for (size_t i = 0; i < MESSAGES; i++)
            MPI_Irecv(pair.receive.data + 512 * i, 512, MPI_BYTE, PREVIOUS, 0, WORLD, &requests[i]);
        for (size_t i = 0; i < MESSAGES; i++)
            MPI_Isend(pair.send.data + 512 * i, 512, MPI_BYTE, NEXT, 0, WORLD,
                      &requests[MESSAGES + i]);
        MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
        buffer_check_ramp(&pair.receive, step + (uint32_t)PREVIOUS, 1);
    }
    /* A sender takes back what its receiver is late for, so not all need go this way. */
    uint64_t fetched = plugin_level("direct_calls") - direct;
    MPI_Allreduce(MPI_IN_PLACE, &fetched, 1, MPI_UINT64_T, MPI_SUM, WORLD);
    CHECK(fetched > 0, "every message of the halos went through the host");
    sum_free(&pair);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"overlapping", overlapping_buffers},   {"unshared-piece", piece_that_cannot_be_shared},
        {"many-pieces", window_of_many_pieces}, {"short-lived", short_lived_buffers},
        {"managed", managed_pages_on_host},     {"default-pool", default_pool}};
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_cur < FD_SETSIZE ? limit.rlim_cur : FD_SETSIZE;
    setrlimit(RLIMIT_NOFILE, &limit);
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
