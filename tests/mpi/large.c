/* Messages whose sizes overflow 32 bits. Buffers are filled in stripes, each of one value, and
 * checked at both ends of every stripe.  --stripe-kib=N shrinks everything. */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/trial/trial.h"

static size_t stripe_bytes(void)
{
    return (size_t)option_number("stripe-kib", 64 * KIB) * KIB;
}

static void fill_stripes(const buffer_t *buffer, uint32_t first)
{
    for (size_t offset = 0; offset < buffer->bytes; offset += stripe_bytes())
        CU(cuMemsetD32(device_address(buffer->data + offset), first++,
                       stripe_bytes() / sizeof first));
}

static void check_stripes(const buffer_t *buffer, uint32_t wanted, uint32_t step)
{
    uint32_t edges[2][256];
    for (size_t offset = 0; offset < buffer->bytes; offset += stripe_bytes(), wanted += step) {
        buffer_read(buffer, offset, edges[0], sizeof edges[0]);
        buffer_read(buffer, offset + stripe_bytes() - sizeof edges[1], edges[1], sizeof edges[1]);
        for (int i = 0; i < LENGTH(edges[0]); i++)
            CHECK(edges[0][i] == wanted && edges[1][i] == wanted,
                  "the stripe at byte %zu holds %u and %u, not %u", offset, edges[0][i],
                  edges[1][i], wanted);
    }
    CHECK(plugin_level("device_bytes") < 128 * MIB, "the plug-in holds %zu bytes of the device",
          plugin_level("device_bytes"));
}

static void allgather(void)
{
    int stripes = 32 / world_size + 1;
    buffer_t send = buffer_new(MEMORY_DEVICE, (size_t)stripes * stripe_bytes());
    buffer_t receive = buffer_new(MEMORY_DEVICE, (size_t)world_size * send.bytes);
    fill_stripes(&send, (uint32_t)(world_rank * stripes));
    fill_stripes(&receive, 1000);
    routes_t before = routes_now();
    MPI_Allgather(send.data, (int)send.bytes, MPI_BYTE, receive.data, (int)send.bytes, MPI_BYTE,
                  MPI_COMM_WORLD);
    CHECK_ROUTE(before, expected_route(), 1);
    check_stripes(&receive, 0, 1);
    buffer_free(&send);
    buffer_free(&receive);
}

static void allreduce_in(memory_t kind)
{
    uint32_t size = (uint32_t)world_size;
    buffer_t buffer = buffer_new(kind, 65 * stripe_bytes());
    fill_stripes(&buffer, (uint32_t)world_rank);
    routes_t before = routes_now();
    MPI_Allreduce(MPI_IN_PLACE, buffer.data, (int)(buffer.bytes / sizeof size), MPI_UINT32_T,
                  MPI_SUM, MPI_COMM_WORLD);
    CHECK_ROUTE(before, expected_route(), 1);
    check_stripes(&buffer, size * (size - 1) / 2, size);
    buffer_free(&buffer);
}

static void allreduce(void)
{
    allreduce_in(MEMORY_DEVICE);
}

static void allreduce_through_scratch(void)
{
    allreduce_in(MEMORY_VIRTUAL);
}

static void bcast(void)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 65 * stripe_bytes());
    fill_stripes(&buffer, 1000 * (uint32_t)world_rank);
    routes_t before = routes_now();
    MPI_Bcast(buffer.data, (int)(buffer.bytes / sizeof(double)), MPI_DOUBLE, 1, MPI_COMM_WORLD);
    CHECK_ROUTE(before, expected_route(), 1);
    check_stripes(&buffer, 1000, 1);
    buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"allgather", allgather},
                                        {"allreduce", allreduce},
                                        {"allreduce-through-scratch", allreduce_through_scratch},
                                        {"bcast", bcast}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
