/* What a call takes depends neither on the calls before it nor on how often its type repeats. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/team.h"
#include "tests/sim/sim.h"

#include <stdlib.h>
#include <string.h>

static uint64_t ipc_calls(void)
{
    const sim_control_t *sim = sim_control();
    return sim ? sim->calls("cuIpcGetMemHandle") + sim->calls("cuIpcOpenMemHandle") +
                     sim->calls("cuIpcCloseMemHandle")
               : 0;
}

/* Needs a route that keeps its launcher, since a new launcher would have to map the buffers. */
static void buffers_in_rotation(void)
{
    int count = (int)option_number("buffers", 2000);
    buffer_t *buffers = test_allocate(count, sizeof *buffers);
    routes_t routes = routes_now();
    for (int i = 0; i < count; i++) {
        buffers[i] = buffer_new(MEMORY_DEVICE, 64);
        buffer_set_ramp(&buffers[i], (uint32_t)(i + world_rank), 1);
        MPI_Allreduce(MPI_IN_PLACE, buffers[i].data, 16, MPI_UINT32_T, MPI_MIN, MPI_COMM_WORLD);
    }
    uint64_t before = ipc_calls();
    for (int i = 0; i < count; i++)
        MPI_Allreduce(MPI_IN_PLACE, buffers[i].data, 16, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(ipc_calls() == before, "the second round made %d IPC calls", (int)(ipc_calls() - before));
    CHECK_ROUTE(routes, expected_route(), 2L * count);
    MPI_Barrier(world->reference);
    for (int i = 0; i < count; i++) {
        buffer_check_ramp(&buffers[i], (uint32_t)(i * world_size), (uint32_t)world_size);
        buffer_free(&buffers[i]);
    }
    free(buffers);
}

enum {
    STRUCT_WORDS = 8
};

/* Words 0, 2, 3 and 5 of eight. */
static MPI_Datatype small_struct(void)
{
    MPI_Datatype fields, type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 8, 20},
                           (MPI_Datatype[]){MPI_INT, MPI_INT64_T, MPI_FLOAT}, &fields);
    MPI_Type_create_resized(fields, 0, STRUCT_WORDS * sizeof(uint32_t), &type);
    MPI_Type_free(&fields);
    return type;
}

static void broadcast_like_host(MPI_Datatype type, size_t bytes)
{
    buffer_t device = buffer_new(MEMORY_DEVICE, bytes), host = buffer_new(MEMORY_HOST, bytes);
    buffer_set_ramp(&device, (uint32_t)world_rank, 16);
    buffer_set_ramp(&host, (uint32_t)world_rank, 16);
    routes_t routes = routes_now();
    MPI_Bcast(device.data, 1, type, 0, MPI_COMM_WORLD);
    CHECK_ROUTE(routes, expected_route(), 1);
    MPI_Bcast(host.data, 1, type, 0, world->reference);
    char *found = test_allocate(bytes, 1);
    buffer_read(&device, 0, found, bytes);
    CHECK(memcmp(found, host.data, bytes) == 0, "device and host buffers differ");
    free(found);
    buffer_free(&device);
    buffer_free(&host);
}

/* Each type spans --side cubed structs. */
static void repeated_structs(void)
{
    int side = (int)option_number("side", 40), structs = side * side * side;
    size_t bytes = (size_t)structs * STRUCT_WORDS * sizeof(uint32_t);
    MPI_Datatype element = small_struct(), types[3];
    MPI_Type_contiguous(structs, element, &types[0]);
    MPI_Type_vector(structs / 5, 3, 5, element, &types[1]);
    MPI_Type_create_subarray(3, (int[]){side, side, side}, (int[]){side - 1, side - 2, side - 3},
                             (int[]){1, 0, 2}, MPI_ORDER_C, element, &types[2]);
    /* A simple type first, so that scratch is not counted below. */
    MPI_Datatype simple;
    MPI_Type_vector(structs, 1, 2, MPI_INT, &simple);
    MPI_Type_commit(&simple);
    broadcast_like_host(simple, bytes);
    MPI_Type_free(&simple);
    size_t before = plugin_level("device_bytes");
    for (int i = 0; i < LENGTH(types); i++) {
        MPI_Type_commit(&types[i]);
        broadcast_like_host(types[i], bytes);
        size_t added = plugin_level("device_bytes") - before;
        CHECK(added < 4 * KIB, "type %d took %zu bytes of device memory", i, added);
        MPI_Type_free(&types[i]);
    }
    MPI_Type_free(&element);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"buffers-in-rotation", buffers_in_rotation},
                                        {"repeated-structs", repeated_structs}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
