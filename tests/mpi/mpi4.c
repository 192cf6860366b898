/* What Open MPI 6 adds from MPI 4: large counts, memory allocation kinds, and more send buffers. */
#include "tests/mpi/support/sums.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#if OMPI_MAJOR_VERSION >= 6

enum {
    MOST_RANKS = 8,
    WORDS = 5000
};

static void check_word(const buffer_t *buffer, size_t index, uint32_t wanted)
{
    uint32_t found;
    buffer_read(buffer, index * sizeof found, &found, sizeof found);
    CHECK(found == wanted, "word %zu is %u, not %u", index, found, wanted);
}

static uint32_t sum_of_ranks(void)
{
    return (uint32_t)(world_size * (world_size - 1) / 2);
}

/* Rank r gets (r + 1) * WORDS words from each. */
static void listed_counts(void)
{
    size_t room = (size_t)world_size * world_size * WORDS * sizeof(uint32_t);
    buffer_t send = buffer_new(MEMORY_DEVICE, room), receive = buffer_new(MEMORY_DEVICE, room);
    MPI_Count sent[MOST_RANKS], received[MOST_RANKS];
    MPI_Aint from[MOST_RANKS], to[MOST_RANKS];
    for (int rank = 0; rank < world_size; rank++) {
        sent[rank] = (MPI_Count)(rank + 1) * WORDS;
        from[rank] = rank > 0 ? from[rank - 1] + sent[rank - 1] : 0;
        received[rank] = (MPI_Count)(world_rank + 1) * WORDS;
        to[rank] = (world_size - 1 - rank) * received[rank];
    }
    prime(MPI_COMM_WORLD);
    for (uint32_t form = 0; form < 3; form++) {
        buffer_set_ramp(&send, 1000000 * (uint32_t)world_rank + form, 1);
        MPI_Request request = MPI_REQUEST_NULL;
        routes_t before = routes_now();
#define ARGUMENTS                                                                                  \
    send.data, sent, from, MPI_UINT32_T, receive.data, received, to, MPI_UINT32_T, MPI_COMM_WORLD
        if (form == 0) {
            MPI_Alltoallv_c(ARGUMENTS);
        } else if (form == 1) {
            MPI_Ialltoallv_c(ARGUMENTS, &request);
        } else {
            MPI_Alltoallv_init_c(ARGUMENTS, MPI_INFO_NULL, &request);
            MPI_Start(&request);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (request != MPI_REQUEST_NULL)
            MPI_Request_free(&request);
        CHECK_ROUTE(before, expected_route(), 1);
        for (int rank = 0; rank < world_size; rank++) {
            uint32_t first = 1000000 * (uint32_t)rank + form + (uint32_t)from[world_rank];
            check_word(&receive, to[rank], first);
            check_word(&receive, to[rank] + received[rank] - 1,
                       first + (uint32_t)received[rank] - 1);
        }
    }
    buffer_set_ramp(&send, (uint32_t)world_rank, 1);
    MPI_Reduce_scatter_c(send.data, receive.data, sent, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    check_word(&receive, 0, sum_of_ranks() + (uint32_t)(world_size * from[world_rank]));
    buffer_free(&send);
    buffer_free(&receive);
}

static void fill_ends(const buffer_t *buffer, uint32_t value)
{
    buffer_write(buffer, 0, &value, sizeof value);
    buffer_write(buffer, buffer->bytes - sizeof value, &value, sizeof value);
}

static void check_ends(const buffer_t *buffer, uint32_t value)
{
    check_word(buffer, 0, value);
    check_word(buffer, buffer->bytes / sizeof value - 1, value);
}

/* On two ranks, with more elements than an int can count. */
static void beyond_int(void)
{
    const MPI_Count count = (MPI_Count)INT_MAX + 4097;
    buffer_t buffer = buffer_new(MEMORY_DEVICE, (size_t)count);
    fill_ends(&buffer, 1U << world_rank);
    routes_t before = routes_now();
    MPI_Allreduce_c(MPI_IN_PLACE, buffer.data, count, MPI_UINT8_T, MPI_BOR, MPI_COMM_WORLD);
    CHECK_ROUTE(before, expected_route(), 1);
    check_ends(&buffer, 3);

    fill_ends(&buffer, 10 + (uint32_t)world_rank);
    MPI_Bcast_c(buffer.data, count, MPI_BYTE, 1, MPI_COMM_WORLD);
    check_ends(&buffer, 11);

    fill_ends(&buffer, 20 + (uint32_t)world_rank);
    if (world_rank == 0)
        MPI_Send_c(buffer.data, count, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv_c(buffer.data, count, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_ends(&buffer, 20);

    MPI_Win window;
    fill_ends(&buffer, 30 + (uint32_t)world_rank);
    MPI_Win_create_c(buffer.data, count, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (world_rank == 0)
        MPI_Put_c(buffer.data, count, MPI_BYTE, 1, 0, count, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    check_ends(&buffer, 30);
    buffer_free(&buffer);
}

/* mpirun is given --memory-alloc-kinds. */
static void allocation_kinds(void)
{
    MPI_Info info;
    char kinds[256] = "";
    int length = sizeof kinds, found;
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &length, kinds, &found);
    MPI_Info_free(&info);
    CHECK(strstr(kinds, "cuda:device") && strstr(kinds, "cuda:managed") && !strstr(kinds, "rocm"),
          "the kinds are '%s'", kinds);

    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_memory_alloc_kinds", "cuda:device");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    MPI_Info_free(&info);
    sum_once(comm, MEMORY_DEVICE, AGREED_BYTES, expected_route());
    MPI_Comm_free(&comm);
}

static void send_buffers(void)
{
    buffer_t data = buffer_new(MEMORY_DEVICE, 64 * KIB),
             copy = buffer_new(MEMORY_DEVICE, data.bytes);
    buffer_t own = buffer_new(MEMORY_DEVICE, MIB), common = buffer_new(MEMORY_DEVICE, MIB);
    void *const choices[] = {own.data, MPI_BUFFER_AUTOMATIC};
    void *detached;
    MPI_Count bytes;
    MPI_Buffer_attach_c(common.data, (MPI_Count)common.bytes);
    for (int i = 0; i < LENGTH(choices); i++) {
        int before = (world_rank + world_size - 1) % world_size;
        MPI_Comm_attach_buffer_c(MPI_COMM_WORLD, choices[i], (MPI_Count)own.bytes);
        buffer_set_ramp(&data, (uint32_t)(world_rank + i), 7);
        MPI_Bsend_c(data.data, (MPI_Count)data.bytes, MPI_BYTE, (world_rank + 1) % world_size, 0,
                    MPI_COMM_WORLD);
        buffer_set_ramp(&data, 0, 0);
        MPI_Recv_c(copy.data, (MPI_Count)copy.bytes, MPI_BYTE, before, 0, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
        buffer_check_ramp(&copy, (uint32_t)(before + i), 7);
        MPI_Comm_detach_buffer_c(MPI_COMM_WORLD, (void *)&detached, &bytes);
        CHECK(detached == choices[i], "buffer %d came back as another", i);
    }
    MPI_Buffer_detach_c((void *)&detached, &bytes);
    CHECK(detached == common.data, "the process's buffer came back as another");
    buffer_free(&data);
    buffer_free(&copy);
    buffer_free(&own);
    buffer_free(&common);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"listed-counts", listed_counts},
                                        {"beyond-int", beyond_int},
                                        {"allocation-kinds", allocation_kinds},
                                        {"send-buffers", send_buffers}};
    return test_main(argc, argv, cases, LENGTH(cases));
}

#else

int main(int argc, char **argv)
{
    test_setup(argc, argv);
    test_skip("this needs Open MPI 6");
}

#endif
