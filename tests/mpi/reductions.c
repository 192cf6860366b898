/* What reductions promise: every op and type on the GPU, stream order, and the same bits. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"
#include "tests/sim/sim.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void run_ops_on(const element_t *element, collective_t collective, batch_t *batch)
{
    trial_t *trials[PREDEFINED_OPERATIONS];
    int count = 0;
    for (int i = 0; i < PREDEFINED_OPERATIONS; i++) {
        recipe_t recipe = recipe_for(collective, BLOCKING, 259 + i);
        recipe.element = element;
        recipe.operation = operation_at(i);
        if (operation_takes(recipe.operation, element))
            trials[count++] = batch_add(batch, world, &recipe);
    }
    batch_load(batch);
    for (int i = 0; i < count; i++)
        trial_call(trials[i], element_is_host_only(element) ? "staged" : expected_route());
    batch_check(batch);
    batch_clear(batch);
}

static void every_op(void)
{
    batch_t *batch = batch_new();
    for (int i = 0; i < element_count(); i++) {
        if (element_at(i)->family == FAMILY_OPAQUE)
            continue;
        run_ops_on(element_at(i), ALLREDUCE, batch);
        run_ops_on(element_at(i), 1 + i % (REDUCTIONS - 1), batch);
    }
    batch_free(batch);
}

static void user_ops(void)
{
    for (collective_t collective = 0; collective < REDUCTIONS; collective++)
        for (int i = 0; i < FORMS * 2; i++) {
            recipe_t recipe = recipe_for(collective, i % FORMS, 100);
            recipe.element = element_of(MPI_UINT32_T);
            recipe.operation = operation_at(USER_COMMUTATIVE + i / FORMS);
            recipe.group = 6;
            recipe_shape(&recipe, ((int)collective + i) % SHAPES);
            trial_run(world, &recipe, "staged");
        }
}

static void CUDA_CB linger(void *unused)
{
    (void)unused;
    usleep(20000);
}

/* The wrong input lies in the buffer until late work on the default stream replaces it, and that
 * work scribbles on the result too. */
static void load_late(sum_t *sum, const buffer_t *spare, uint32_t salt)
{
    CUdeviceptr send = device_address(sum->send.data), kept = device_address(spare->data);
    CUdeviceptr receive = device_address(sum->receive.data);
    sum_load(sum, MPI_COMM_WORLD, salt);
    if ((int)salt % world_size != world_rank)
        return;
    CU(cuMemcpyDtoDAsync(kept, send, spare->bytes, NULL));
    CU(cuMemsetD8Async(send, 0, spare->bytes, NULL));
    CU(cuLaunchHostFunc(NULL, linger, NULL));
    CU(cuMemcpyDtoDAsync(send, kept, spare->bytes, NULL));
    CU(cuMemsetD8Async(receive, 0, spare->bytes, NULL));
}

/* Reads the result on a stream that waits for no other. */
static void check_from(CUstream stream, const sum_t *sum)
{
    sum_t seen = *sum;
    seen.receive = buffer_new(MEMORY_PINNED, sum->receive.bytes);
    CU(cuMemcpyDtoHAsync(seen.receive.data, device_address(sum->receive.data), seen.receive.bytes,
                         stream));
    CU(cuStreamSynchronize(stream));
    sum_check(&seen);
    buffer_free(&seen.receive);
}

static void stream_order(void)
{
    CUstream stream;
    uint32_t salt = 0;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    for (memory_t kind = MEMORY_DEVICE; kind <= MEMORY_POOL; kind += MEMORY_POOL) {
        sum_t sum = sum_new(kind, 64 * KIB);
        buffer_t spare = buffer_new(MEMORY_DEVICE, 64 * KIB);
        MPI_Request request, persistent;
        if (option_number("repeats", 0))
            sum_repeat(&sum, MPI_COMM_WORLD);
        PERSISTENT(Allreduce)
        (sum.send.data, sum.receive.data, sum.count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD,
         MPI_INFO_NULL, &persistent);
        for (int i = 0; i < FORMS * world_size; i++) {
            form_t form = i / world_size;
            load_late(&sum, &spare, salt++);
            if (form == BLOCKING)
                sum_call(&sum, MPI_COMM_WORLD);
            else if (form == NONBLOCKING)
                sum_start(&sum, MPI_COMM_WORLD, &request);
            else
                MPI_Start(&persistent);
            MPI_Wait(form == NONBLOCKING ? &request : &persistent, MPI_STATUS_IGNORE);
            check_from(stream, &sum);
            sum_check(&sum);
        }
        MPI_Request_free(&persistent);
        buffer_free(&spare);
        sum_free(&sum);
    }
    CU(cuStreamDestroy(stream));
}

/* A call that recurs is launched as a graph, which must outlive its buffers and keep the order. */
static void recurring(void)
{
    uint32_t salt = 0;
    buffer_t spare = buffer_new(MEMORY_DEVICE, 4 * KIB);
    for (int allocation = 0; allocation < 2; allocation++) {
        sum_t sum = sum_new(MEMORY_DEVICE, spare.bytes);
        for (int i = 0; i < 40 * world_size; i++)
            sum_run(&sum, MPI_COMM_WORLD, salt++);
        for (int i = 0; i < world_size; i++) {
            load_late(&sum, &spare, salt++);
            sum_call(&sum, MPI_COMM_WORLD);
            sum_check(&sum);
        }
        sum_free(&sum);
    }
    buffer_free(&spare);
    long replays = sim_control() ? (long)sim_control()->calls("cuGraphLaunch") : 1;
    MPI_Allreduce(MPI_IN_PLACE, &replays, 1, MPI_LONG, MPI_SUM, world->reference);
    CHECK(replays > 0, "no call was launched as a graph");
}

/* Magnitudes far apart, so that each order of adding rounds differently. */
static float rough_value(int rank, int index)
{
    uint64_t state = random_fork((uint64_t)rank, (uint64_t)index);
    float value = (float)(random_below(&state, 1 << 24) - (1 << 23));
    return value / (float)(1 << random_below(&state, 24));
}

static void check_same_bits(memory_t kind, int count)
{
    size_t bytes = (size_t)count * sizeof(float);
    sum_t sum = sum_new(kind, bytes);
    float *mine = test_allocate(2, bytes), *first = mine + count;
    for (int i = 0; i < count; i++)
        mine[i] = rough_value(world_rank, i);
    buffer_write(&sum.send, 0, mine, bytes);
    MPI_Allreduce(sum.send.data, sum.receive.data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    buffer_read(&sum.receive, 0, mine, bytes);
    memcpy(first, mine, bytes);
    MPI_Bcast(first, count, MPI_FLOAT, 0, world->reference);
    CHECK(memcmp((char *)mine, (char *)first, bytes) == 0, "%d sums differ from rank 0's", count);
    for (int i = 0; i < count && expecting_our_kernels(); i++) {
        float in_order = rough_value(0, i);
        for (int rank = 1; rank < world_size; rank++)
            in_order += rough_value(rank, i);
        CHECK(mine[i] == in_order, "sum %d is %a; rank order gives %a", i, mine[i], in_order);
    }
    free(mine);
    sum_free(&sum);
}

static void same_bits(void)
{
    for (int count = 3; count < 300000; count *= 43) {
        int more = count > 100000 ? (int)(option_number("enlarge", 0) / (long)sizeof(float)) : 0;
        check_same_bits(MEMORY_DEVICE, count + more);
        check_same_bits(MEMORY_POOL, count + more);
    }
}

static void reduce_locally(recipe_t *recipe)
{
    size_t bytes = (size_t)recipe->count * (size_t)recipe->element->size;
    char *host = test_allocate(SIDES + 1, bytes), *found = host + SIDES * bytes;
    buffer_t buffers[SIDES];
    for (int side = 0; side < SIDES; side++) {
        char *values = host + (size_t)side * bytes;
        values_fill(recipe->element, recipe->operation->values, side, recipe->seed++, values,
                    (size_t)recipe->count);
        buffers[side] = buffer_new(recipe->placements[side].memory, bytes);
        buffer_write(&buffers[side], 0, values, bytes);
    }
    MPI_Datatype type = recipe->element->type;
    MPI_Op op = recipe->operation->op;
    MPI_Reduce_local(host, host + bytes, recipe->count, type, op);
    MPI_Reduce_local(buffers[SEND].data, buffers[RECEIVE].data, recipe->count, type, op);
    for (int side = 0; side < SIDES; side++) {
        buffer_read(&buffers[side], 0, found, bytes);
        CHECK(memcmp(found, host + (size_t)side * bytes, bytes) == 0, "buffer %d is wrong in %s",
              side, recipe_describe(world, recipe));
        buffer_free(&buffers[side]);
    }
    free(host);
}

static void reduce_local(void)
{
    const operation_t *operations[] = {operation_of(MPI_SUM), operation_of(MPI_MAXLOC),
                                       operation_at(USER_ORDERED)};
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_FLOAT_INT, MPI_UINT32_T};
    for (int pairing = world_rank; pairing < MEMORY_KINDS * MEMORY_KINDS; pairing += world_size)
        for (int i = 0; i < LENGTH(types); i++) {
            recipe_t recipe = recipe_for(REDUCE, BLOCKING, 1 + pairing * 97);
            recipe.element = element_of(types[i]);
            recipe.operation = operations[i];
            recipe.placements[SEND].memory = pairing / MEMORY_KINDS;
            recipe.placements[RECEIVE].memory = pairing % MEMORY_KINDS;
            reduce_locally(&recipe);
        }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"every-op", every_op},   {"user-ops", user_ops},   {"stream-order", stream_order},
        {"recurring", recurring}, {"same-bits", same_bits}, {"reduce-local", reduce_local}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
