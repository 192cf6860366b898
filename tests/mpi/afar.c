/* Messages between two nodes, where the PML takes no device memory. Only the simulated driver
 * counts copies. --by-copies says that a halo must use no kernel. */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/errors.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/memory.h"
#include "tests/sim/sim.h"

#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define OTHER (1 - world_rank)

enum {
    FACES = 26,
    GAP = 64,           /* between a halo's messages, so that their copies cannot merge */
    MOST_ROUNDS = 3000, /* on a busy machine, a rank may be interrupted in many of them */
    UNTOUCHED = 0x5a
};

typedef struct {
    uint64_t launches, copies;
} work_t;

static work_t work_since(work_t before)
{
    const sim_control_t *sim = sim_control();
    if (sim == NULL) {
        return before;
    }
    return (work_t){sim->calls("cuLaunchKernel") + sim->calls("cuGraphLaunch") - before.launches,
                    sim->calls("cuMemcpyAsync") + sim->calls("cuMemcpy2DAsync") - before.copies};
}

static work_t work_now(void)
{
    return work_since((work_t){0});
}

static void fill(const buffer_t *buffer)
{
    char *bytes = test_allocate(buffer->bytes, 1);
    memset(bytes, UNTOUCHED, buffer->bytes);
    buffer_write(buffer, 0, bytes, buffer->bytes);
    free(bytes);
}

/* The first `run` bytes of each `stride` are those of that seed, and the others are untouched. */
static void check_runs(const buffer_t *buffer, uint64_t seed, size_t run, size_t stride)
{
    char *wanted = test_allocate(buffer->bytes, 1), *found = test_allocate(buffer->bytes, 1);
    random_fill(seed, wanted, buffer->bytes);
    for (size_t start = 0; start < buffer->bytes; start += stride) {
        memset(wanted + start + run, UNTOUCHED, stride - run);
    }
    buffer_read(buffer, 0, found, buffer->bytes);
    CHECK(memcmp(found, wanted, buffer->bytes) == 0, "the data is wrong");
    free(found);
    free(wanted);
}

typedef struct {
    size_t bytes;
    buffer_t sent, received;
    MPI_Request sends[FACES], receives[FACES];
} halo_t;

static halo_t halo_new(size_t bytes)
{
    return (halo_t){.bytes = bytes,
                    .sent = buffer_new(MEMORY_DEVICE, FACES * (bytes + GAP)),
                    .received = buffer_new(MEMORY_DEVICE, FACES * (bytes + GAP))};
}

static void halo_free(halo_t *halo)
{
    buffer_free(&halo->sent);
    buffer_free(&halo->received);
}

static void halo_prepare(const halo_t *halo, int round)
{
    buffer_set_random(&halo->sent, 2 * round + world_rank);
    fill(&halo->received);
}

static void halo_check(const halo_t *halo, int round)
{
    check_runs(&halo->received, 2 * round + OTHER, halo->bytes, halo->bytes + GAP);
}

/* All have the same tag, so only their order tells them apart. */
static void halo_send(halo_t *halo, int first, int end)
{
    for (int i = first; i < end; i++) {
        MPI_Isend(halo->sent.data + i * (halo->bytes + GAP), (int)halo->bytes, MPI_BYTE, OTHER, 0,
                  WORLD, &halo->sends[i]);
    }
}

static void halo_receive(halo_t *halo)
{
    for (int i = 0; i < FACES; i++) {
        MPI_Irecv(halo->received.data + i * (halo->bytes + GAP), (int)halo->bytes, MPI_BYTE, OTHER,
                  0, WORLD, &halo->receives[i]);
    }
}

static void halo_wait(halo_t *halo)
{
    MPI_Waitall(FACES, halo->sends, MPI_STATUSES_IGNORE);
    MPI_Waitall(FACES, halo->receives, MPI_STATUSES_IGNORE);
}

static bool both(bool own)
{
    int all = own;
    MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, WORLD);
    return all;
}

static bool is_one_launch(work_t work)
{
    return work.launches == 1 && work.copies == 0;
}

/* True if the sends shared a launch within their calls, and the receives another. */
static bool halo_round(halo_t *halo, int round)
{
    halo_prepare(halo, round);
    work_t before = work_now();
    halo_send(halo, 0, FACES);
    work_t down = work_since(before);
    MPI_Waitall(FACES, halo->sends, MPI_STATUSES_IGNORE);
    MPI_Sendrecv(&round, 1, MPI_INT, OTHER, 1, &(int){0}, 1, MPI_INT, OTHER, 1, WORLD,
                 MPI_STATUS_IGNORE);
    before = work_now();
    halo_receive(halo);
    halo_wait(halo);
    work_t up = work_since(before);
    halo_check(halo, round);
    CHECK(!option_number("by-copies", 0) || down.launches + up.launches == 0, "it used a kernel");
    return is_one_launch(down) && is_one_launch(up);
}

static void recurring_halo(void)
{
    const size_t sizes[] = {16, 1001, 8 * KIB, 30 * KIB};
    const int fewest_rounds = 6;
    for (int size = 0; size < LENGTH(sizes); size++) {
        halo_t halo = halo_new(sizes[size]);
        bool has_shared = sim_control() == NULL || option_number("by-copies", 0);
        for (int round = 0; !both(has_shared) || round < fewest_rounds; round++) {
            test_note("%zu bytes, round %d", halo.bytes, round);
            CHECK(round < MOST_ROUNDS, "the copies never shared their launches");
            has_shared |= halo_round(&halo, round);
        }
        halo_free(&halo);
    }
}

/*
 * On two hosts of two ranks. Sends go to the other host and to the neighbour in turn. True if the
 * download waited for the last, which is one to the neighbour, and began within that call.
 */
static bool mixed_round(halo_t *halo, int round)
{
    const int peers[] = {world_rank ^ 2, world_rank ^ 1};
    const int count = 6;
    size_t pitch = halo->bytes + GAP;
    buffer_set_random(&halo->sent, 4 * round + world_rank);
    fill(&halo->received);
    for (int i = 0; i < count; i++) {
        MPI_Irecv(halo->received.data + i * pitch, (int)halo->bytes, MPI_BYTE, peers[i % 2], 0,
                  WORLD, &halo->receives[i]);
    }
    work_t before = work_now(), early = {0};
    for (int i = 0; i < count; i++) {
        early = work_since(before);
        MPI_Isend(halo->sent.data + i * pitch, (int)halo->bytes, MPI_BYTE, peers[i % 2], 0, WORLD,
                  &halo->sends[i]);
    }
    work_t all = work_since(before);
    MPI_Waitall(count, halo->sends, MPI_STATUSES_IGNORE);
    MPI_Waitall(count, halo->receives, MPI_STATUSES_IGNORE);

    char *wanted = test_allocate(halo->sent.bytes, 1), *found = test_allocate(halo->sent.bytes, 1);
    buffer_read(&halo->received, 0, found, halo->sent.bytes);
    for (int i = 0; i < count; i++) {
        random_fill(4 * round + peers[i % 2], wanted, halo->sent.bytes);
        CHECK(memcmp(found + i * pitch, wanted + i * pitch, halo->bytes) == 0, "%d is wrong", i);
    }
    free(found);
    free(wanted);
    return early.launches + early.copies == 0 && all.launches + all.copies > 0;
}

static void mixed_halo(void)
{
    halo_t halo = halo_new(1001);
    bool has_waited = sim_control() == NULL;
    for (int round = 0; !both(has_waited) || round < 20; round++) {
        test_note("round %d", round);
        CHECK(round < MOST_ROUNDS, "the download never waited for the last send");
        has_waited |= mixed_round(&halo, round);
    }
    halo_free(&halo);
}

/* Sends that have waited for a later one arrive without it, and before a host message behind them.
 */
static void short_run(void)
{
    halo_t halo = halo_new(KIB);
    for (int round = 0; round < 40; round++) {
        int cut = round % 8 == 7 ? round / 2 : FACES, behind = 0;
        halo_prepare(&halo, round);
        halo_receive(&halo);
        halo_send(&halo, 0, cut);
        MPI_Waitall(cut, halo.receives, MPI_STATUSES_IGNORE);
        halo_send(&halo, cut, FACES);
        MPI_Sendrecv(&round, 1, MPI_INT, OTHER, 0, &behind, 1, MPI_INT, OTHER, 0, WORLD,
                     MPI_STATUS_IGNORE);
        halo_wait(&halo);
        CHECK(behind == round, "the host message held %d", behind);
        halo_check(&halo, round);
    }
    halo_free(&halo);
}

/* A kernel that holds the whole GPU keeps no halo from ending, on whichever stream it runs. */
static void busy_halo(void)
{
    halo_t halo = halo_new(KIB);
    hold_t *hold = hold_new();
    CUstream side = NULL;
    CU(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    for (int round = 0; round < 18; round++) {
        bool holds = world_rank == 0 && round % 6 == 5, is_aside = round > 6;
        halo_prepare(&halo, round);
        MPI_Barrier(WORLD);
        if (holds && is_aside) {
            hold_whole_gpu(hold, side);
        }
        halo_receive(&halo);
        halo_send(&halo, 0, FACES);
        if (holds && !is_aside) {
            hold_whole_gpu(hold, NULL);
        }
        halo_wait(&halo);
        if (holds) {
            hold_release(hold);
        }
        halo_check(&halo, round);
    }
    CU(cuStreamDestroy(side));
    hold_free(hold);
    halo_free(&halo);
}

enum {
    MOST_TOGETHER = 6
};

/* Each message has `runs` of that length at that stride. Returns the most pinned memory seen. */
static size_t exchange(memory_t from, memory_t to, int messages, size_t runs, size_t run,
                       size_t stride)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_vector((int)runs, (int)run, (int)stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    size_t extent = runs * stride, most = 0;
    buffer_t sent = buffer_new(from, messages * extent), received = buffer_new(to, sent.bytes);
    test_note("%d of %zu x %zu bytes, %s to %s", messages, runs, run, memory_name(from),
              memory_name(to));
    buffer_set_random(&sent, world_rank);
    fill(&received);
    MPI_Request requests[2 * MOST_TOGETHER];
    for (int i = 0; i < messages; i++) {
        MPI_Isend(sent.data + i * extent, 1, type, OTHER, 0, WORLD, &requests[i]);
        MPI_Irecv(received.data + i * extent, 1, type, i % 2 == 0 ? OTHER : MPI_ANY_SOURCE, 0,
                  WORLD, &requests[messages + i]);
    }
    for (int ended = 0; !ended;) {
        MPI_Testall(2 * messages, requests, &ended, MPI_STATUSES_IGNORE);
        size_t pinned = plugin_level("pinned_bytes");
        most = pinned > most ? pinned : most;
    }
    check_runs(&received, OTHER, run, stride);
    buffer_free(&sent);
    buffer_free(&received);
    MPI_Type_free(&type);
    return most;
}

/* It would fit the default limit, and yet takes only a ring, whose pieces hold several fragments.
 */
static void long_message(void)
{
    const size_t bytes = 32 * MIB + 3;
    work_t before = work_now();
    size_t pinned = exchange(MEMORY_DEVICE, MEMORY_DEVICE, 1, 1, bytes, bytes);
    CHECK(pinned <= 5 * MIB, "%zu bytes were pinned", pinned);
    size_t copies = work_since(before).copies;
    CHECK(copies <= 2 * (bytes / (512 * KIB) + 4), "it made %zu copies", copies);
}

/* A limit of 8 MiB holds for messages under way, and again for idle blocks. Bounce buffers are
 * extra. */
static void bounded(void)
{
    const size_t bytes = 21 * MIB + 5;
    const size_t pinned[] = {
        exchange(MEMORY_DEVICE, MEMORY_DEVICE, 1, 1, bytes, bytes + GAP),
        exchange(MEMORY_DEVICE, MEMORY_HOST, 1, 1, bytes, bytes),
        exchange(MEMORY_HOST, MEMORY_VIRTUAL, 1, 1, bytes, bytes),
        exchange(MEMORY_POOL, MEMORY_MANAGED, 1, 9001, 1003, 1024),
        exchange(MEMORY_DEVICE, MEMORY_DEVICE, MOST_TOGETHER, 1, 3 * MIB + 1, 3 * MIB + GAP)};
    for (int i = 0; i < LENGTH(pinned); i++) {
        CHECK(pinned[i] <= 20 * MIB, "exchange %d pinned %zu bytes", i, pinned[i]);
    }
}

/* A piped receive neither writes while the default stream is busy, nor keeps MPI from going on. */
static void busy_receive(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 9 * MIB);
    hold_t *hold = hold_new();
    MPI_Request request = MPI_REQUEST_NULL;
    buffer_set_random(&buffer, world_rank);
    if (world_rank == 0) {
        MPI_Isend(buffer.data, (int)buffer.bytes, MPI_BYTE, OTHER, 0, WORLD, &request);
        MPI_Barrier(WORLD);
    } else {
        MPI_Probe(OTHER, 0, WORLD, MPI_STATUS_IGNORE);
        hold_start(hold, NULL);
        work_t before = work_now();
        MPI_Irecv(buffer.data, (int)buffer.bytes, MPI_BYTE, OTHER, 0, WORLD, &request);
        MPI_Barrier(WORLD);
        CHECK(work_since(before).copies == 0, "it did not wait for the default stream");
        hold_release(hold);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_runs(&buffer, 0, buffer.bytes, buffer.bytes);
    hold_free(hold);
    buffer_free(&buffer);
}

static void truncate_once(memory_t from, memory_t to, size_t bytes, size_t room)
{
    buffer_t buffer = buffer_new(world_rank == 0 ? from : to, bytes);
    test_note("%zu bytes into %zu, %s to %s", bytes, room, memory_name(from), memory_name(to));
    if (world_rank == 0) {
        buffer_set_random(&buffer, room);
        MPI_Send(buffer.data, (int)bytes, MPI_BYTE, OTHER, 0, WORLD);
    } else {
        fill(&buffer);
        CHECK_ERROR(MPI_Recv(buffer.data, (int)room, MPI_BYTE, OTHER, 0, WORLD, MPI_STATUS_IGNORE),
                    MPI_ERR_TRUNCATE);
        check_runs(&buffer, room, room, bytes);
    }
    buffer_free(&buffer);
}

static void truncation(void)
{
    const memory_t pairs[][2] = {
        {MEMORY_DEVICE, MEMORY_DEVICE}, {MEMORY_HOST, MEMORY_DEVICE}, {MEMORY_DEVICE, MEMORY_HOST}};
    const size_t bytes = 3 * MIB;
    const size_t rooms[] = {0, 1, 100, 5 * KIB, 64 * KIB, MIB, 2 * MIB - 7, bytes - 1};
    errors_record(WORLD);
    for (int pair = 0; pair < LENGTH(pairs); pair++) {
        for (int room = 0; room < LENGTH(rooms); room++) {
            truncate_once(pairs[pair][0], pairs[pair][1], bytes, rooms[room]);
        }
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* The receive reports it, and the send and the next message are not affected. */
static void upload_fails(void)
{
    const size_t bytes = 9 * MIB;
    buffer_t buffer = buffer_new(MEMORY_DEVICE, bytes);
    errors_record(WORLD);
    if (world_rank == 0) {
        MPI_Send(buffer.data, (int)bytes, MPI_BYTE, OTHER, 0, WORLD);
    } else {
        sim_control()->fail("cuMemcpyAsync", 5, 1, SIM_USUAL_ERROR);
        CHECK_ERROR(MPI_Recv(buffer.data, (int)bytes, MPI_BYTE, OTHER, 0, WORLD, MPI_STATUS_IGNORE),
                    MPI_ERR_OTHER);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    buffer_free(&buffer);
    exchange(MEMORY_DEVICE, MEMORY_DEVICE, 1, 1, bytes, bytes);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"halo", recurring_halo},   {"short-run", short_run},       {"busy-halo", busy_halo},
        {"long", long_message},     {"bounded", bounded},           {"busy-receive", busy_receive},
        {"truncation", truncation}, {"upload-fails", upload_fails}, {"mixed-halo", mixed_halo},
    };
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
