/* One datatype holds the addresses of variables in different kinds of memory. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/team.h"

enum {
    PARTS = 3,
    STACK_WORDS = 3,
    ON_STACK = MEMORY_KINDS
};

/* Every part starts as a ramp that tells its rank and its index. */
static buffer_t part_new(int kind, int index, uint32_t *stack)
{
    /* Host parts come from the heap or from mmap, which lie on either side of CUDA's memory. */
    size_t bytes = index == 1 ? 256 * KIB : 400;
    buffer_t part = kind == ON_STACK ? (buffer_t){.data = (char *)stack,
                                                  .bytes = STACK_WORDS * sizeof *stack,
                                                  .kind = MEMORY_HOST}
                                     : buffer_new(kind, bytes);
    buffer_set_ramp(&part, (uint32_t)(100 * world_rank + index), 7);
    return part;
}

static void part_finish(buffer_t *part, int kind, int index, int from_rank)
{
    buffer_check_ramp(part, (uint32_t)(100 * from_rank + index), 7);
    if (kind != ON_STACK)
        buffer_free(part);
}

static MPI_Datatype type_of(const buffer_t *parts, int count, const void *origin)
{
    int lengths[PARTS];
    MPI_Aint places[PARTS];
    MPI_Datatype type;
    for (int i = 0; i < count; i++) {
        lengths[i] = (int)(parts[i].bytes / sizeof(uint32_t));
        places[i] = (MPI_Aint)parts[i].data - (MPI_Aint)origin;
    }
    MPI_Type_create_struct(count, lengths, places,
                           (MPI_Datatype[]){MPI_UINT32_T, MPI_UINT32_T, MPI_UINT32_T}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void broadcast(const int *kinds, bool from_bottom, bool blocking)
{
    uint32_t stack[PARTS][STACK_WORDS];
    buffer_t parts[PARTS];
    for (int i = 0; i < PARTS; i++)
        parts[i] = part_new(kinds[i], i, stack[i]);
    void *origin = from_bottom ? MPI_BOTTOM : parts[0].data;
    MPI_Datatype type = type_of(parts, PARTS, origin);
    if (blocking) {
        MPI_Bcast(origin, 1, type, 1, MPI_COMM_WORLD);
    } else {
        MPI_Request request;
        MPI_Ibcast(origin, 1, type, 1, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&type);
    for (int i = 0; i < PARTS; i++)
        part_finish(&parts[i], kinds[i], i, 1);
}

static void any_mix(void)
{
    static const int all[] = {ON_STACK,      MEMORY_HOST, MEMORY_MANAGED,
                              MEMORY_DEVICE, MEMORY_POOL, MEMORY_PINNED};
    const int n = LENGTH(all);
    for (int mix = 0; mix < n * n * n; mix++) {
        int kinds[PARTS] = {all[mix % n], all[mix / n % n], all[mix / n / n]};
        /* Ranks differ too, wherever that leaves the size the same. */
        if (world_rank == 0 && mix % 5 == 0 && kinds[2] != ON_STACK)
            kinds[2] = MEMORY_DEVICE;
        test_note("kinds %d, %d and %d", kinds[0], kinds[1], kinds[2]);
        broadcast(kinds, true, mix % 3 != 0);
        broadcast(kinds, false, mix % 3 != 1);
    }
}

/* Each block of an Alltoallw from MPI_BOTTOM is all in one kind of memory, but they differ. */
static void by_peer(void)
{
    static const int kinds[] = {MEMORY_HOST, MEMORY_DEVICE, MEMORY_MANAGED};
    buffer_t out[MOST_PEERS], in[MOST_PEERS];
    MPI_Datatype sent[MOST_PEERS], received[MOST_PEERS];
    int ones[MOST_PEERS], zeros[MOST_PEERS] = {0};
    for (int peer = 0; peer < world_size; peer++) {
        out[peer] = part_new(kinds[(peer + world_rank) % 3], 2 + peer, NULL);
        in[peer] = part_new(kinds[(peer + 1) % 3], 0, NULL);
        sent[peer] = type_of(&out[peer], 1, MPI_BOTTOM);
        received[peer] = type_of(&in[peer], 1, MPI_BOTTOM);
        ones[peer] = 1;
    }
    MPI_Alltoallw(MPI_BOTTOM, ones, zeros, sent, MPI_BOTTOM, ones, zeros, received, MPI_COMM_WORLD);
    for (int peer = 0; peer < world_size; peer++) {
        part_finish(&out[peer], MEMORY_HOST, 2 + peer, world_rank);
        part_finish(&in[peer], MEMORY_HOST, 2 + world_rank, peer);
        MPI_Type_free(&sent[peer]);
        MPI_Type_free(&received[peer]);
    }
}

static void two_devices(void)
{
    buffer_t parts[2];
    for (int i = 1; i >= 0; i--) {
        gpu_use(i);
        parts[i] = part_new(MEMORY_DEVICE, i, NULL);
    }
    MPI_Datatype type = type_of(parts, 2, MPI_BOTTOM);
    MPI_Bcast(MPI_BOTTOM, 1, type, 1, MPI_COMM_WORLD);
    MPI_Type_free(&type);
    for (int i = 1; i >= 0; i--) {
        gpu_use(i);
        part_finish(&parts[i], MEMORY_DEVICE, i, 1);
    }
}

/* What lies past the end of a device array is not taken for a host variable. */
static void overrun(void)
{
    uint32_t stack[STACK_WORDS];
    buffer_t parts[] = {part_new(ON_STACK, 0, stack), part_new(MEMORY_DEVICE, 2, NULL)};
    MPI_Comm comm = world_copy();
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    prime(comm);
    buffer_t claimed[] = {parts[0], parts[1]};
    claimed[1].bytes += 64 * KIB;
    MPI_Datatype types[2] = {type_of(claimed, 2, MPI_BOTTOM)};
    MPI_Type_vector(1000, 1, 16, MPI_INT, &types[1]);
    MPI_Type_commit(&types[1]);
    for (int i = 0; i < LENGTH(types); i++) {
        int class = MPI_SUCCESS;
        MPI_Error_class(MPI_Bcast(i == 0 ? MPI_BOTTOM : parts[1].data, 1, types[i], 1, comm),
                        &class);
        CHECK(class == MPI_ERR_BUFFER, "type %d gave error class %d", i, class);
        MPI_Type_free(&types[i]);
    }
    part_finish(&parts[0], ON_STACK, 0, world_rank);
    part_finish(&parts[1], MEMORY_DEVICE, 2, world_rank);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"any-mix", any_mix},
                                        {"by-peer", by_peer},
                                        {"two-devices", two_devices},
                                        {"overrun", overrun}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
