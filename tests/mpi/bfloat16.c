/* Reductions of MPIX_BFLOAT16 against float64, and the calls on it that must be refused. */
#include "tests/mpi/support/errors.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/ordered.h"
#include "tests/mpi/trial/bfloat16_model.h"
#include "tests/mpi/trial/call.h"

#include <mpix_bfloat16.h>
#include <stdlib.h>
#include <string.h>

enum {
    GUARD = 0xa5,
    GUARD_BYTES = 32
};

static MPI_Op op_of(model_op_t op)
{
    return (MPI_Op[]){MPIX_BFLOAT16_SUM, MPIX_BFLOAT16_PROD, MPIX_BFLOAT16_MIN,
                      MPIX_BFLOAT16_MAX}[op];
}

/* Numbers between two guards. */
typedef struct {
    buffer_t buffer;
    size_t offset;
} array_t;

static array_t array_new(memory_t kind, size_t count, size_t offset)
{
    return (array_t){buffer_new(kind, offset + 2 * count + GUARD_BYTES), offset};
}

static void *data_of(const array_t *array)
{
    return array->buffer.data + array->offset;
}

/* What follows the numbers is a guard too. */
static void array_write(const array_t *array, const uint16_t *numbers, size_t count)
{
    char *image = memset(test_allocate(array->buffer.bytes, 1), GUARD, array->buffer.bytes);
    memcpy(image + array->offset, numbers, 2 * count);
    buffer_write(&array->buffer, 0, image, array->buffer.bytes);
    free(image);
}

static uint16_t *array_read(const array_t *array, size_t count)
{
    unsigned char *image = test_allocate(array->buffer.bytes, 1);
    buffer_read(&array->buffer, 0, image, array->buffer.bytes);
    for (size_t i = 0; i < array->buffer.bytes; i++)
        CHECK(image[i] == GUARD || i - array->offset < 2 * count, "byte %zu was overwritten", i);
    return memmove(image, image + array->offset, 2 * count);
}

/* One reduction, among consecutive ranks of the world or between two such groups. */
typedef struct {
    call_t call;
    model_op_t op;
    uint64_t seed;
    bool in_place;
    size_t count;                      /* of the input */
    size_t result_start, result_count; /* of this rank's share */
    int first, ranks;                  /* whose inputs are in that */
    array_t input, output;
} reduction_t;

static void divide_result(reduction_t *self, int count, uint64_t *state)
{
    int *counts = self->call.receive.counts;
    self->count = 0;
    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = count / world_size + 1;
        if (self->call.collective == REDUCE_SCATTER && rank > 0)
            counts[rank] = random_percent(state, 20) ? 0 : random_below(state, 2 * counts[rank]);
        if (rank == world_rank) {
            self->result_start = self->count;
            self->result_count = (size_t)counts[rank];
        }
        self->count += (size_t)counts[rank];
    }
}

/* All ranks draw alike. */
static reduction_t reduction_draw(collective_t collective, int count, uint64_t *state)
{
    reduction_t self = {.call = {.collective = collective, .receive = {.counts = {count}}},
                        .count = (size_t)count,
                        .result_count = (size_t)count,
                        .ranks = collective == SCAN     ? world_rank + 1
                                 : collective == EXSCAN ? world_rank
                                                        : world_size};
    self.op = random_percent(state, 40) ? MODEL_SUM : random_below(state, MODEL_OPS);
    self.seed = random_next(state);
    self.in_place = random_percent(state, 40);
    self.call.op = op_of(self.op);
    self.call.root = random_below(state, world_size);
    self.call.receive.types[0] = MPIX_BFLOAT16;
    if (collective == REDUCE_SCATTER || collective == REDUCE_SCATTER_BLOCK)
        divide_result(&self, count, state);
    if (collective == REDUCE && world_rank != self.call.root)
        self.ranks = self.in_place = 0;
    return self;
}

/* Each rank has its own alignment, which may be odd. */
static void reduction_place(reduction_t *self, memory_t input, memory_t output)
{
    static const size_t offsets[] = {0, 0, 0, 16, 2, 6, 20, 1};
    uint64_t state = random_fork(~self->seed, (uint64_t)world_rank);
    int choices = self->seed % 2 == 0 ? 1 : LENGTH(offsets);
    self->input = array_new(input, self->count, offsets[random_below(&state, choices)]);
    self->output = array_new(output, self->count, offsets[random_below(&state, choices)]);
}

static void reduction_free(reduction_t *self)
{
    buffer_free(&self->input.buffer);
    buffer_free(&self->output.buffer);
}

static const void *send_buffer(const reduction_t *self)
{
    return self->in_place ? MPI_IN_PLACE : data_of(&self->input);
}

static void reduction_load(const reduction_t *self)
{
    uint16_t *numbers = test_allocate(self->count, sizeof *numbers);
    for (size_t i = 0; i < self->count; i++)
        numbers[i] = model_draw(self->op, self->seed, i).numbers[world_rank];
    array_write(&self->input, numbers, self->count);
    array_write(&self->output, numbers, self->in_place ? self->count : 0);
    free(numbers);
}

/* Returns the result, for the caller to free. */
static uint16_t *reduction_check(const reduction_t *self)
{
    size_t count = self->ranks > 0 ? self->result_count : 0;
    uint16_t *results = array_read(&self->output, self->in_place ? self->count : count);
    for (size_t i = 0; i < count; i++) {
        column_t column = model_draw(self->op, self->seed, self->result_start + i);
        model_check(self->op, &column, self->first, self->ranks, results[i], i);
    }
    return results;
}

/* A persistent request runs twice, on other numbers. */
static void reduction_run(reduction_t *self, form_t form, MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    reduction_load(self);
    call_make(&self->call, form, send_buffer(self), data_of(&self->output), comm, &request);
    if (form == PERSISTENT) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        free(reduction_check(self));
        self->seed++;
        reduction_load(self);
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    free(reduction_check(self));
}

static int draw_count(uint64_t *state)
{
    int most = (int[]){40, 700, (int)option_number("count", 6000)}[random_below(state, 3)];
    return 1 + random_below(state, most);
}

static void for_each_draw(void (*run)(uint64_t *state), long draws)
{
    long seed = option_number("seed", 1), only = option_number("case", -1);
    for (long i = 0; i < draws; i++) {
        uint64_t state = random_fork((uint64_t)seed, (uint64_t)i);
        test_replay("--seed=%ld --case=%ld", seed, i);
        if (only < 0 || only == i)
            run(&state);
    }
}

static void note(const reduction_t *self, const char *form)
{
    test_note("%s %s, op %d, %zu numbers%s, from %s at %zu to %s at %zu", form,
              collective_name(self->call.collective), self->op, self->count,
              self->in_place ? " in place" : "", memory_name(self->input.buffer.kind),
              self->input.offset, memory_name(self->output.buffer.kind), self->output.offset);
}

/* Returns whether all ranks have plain device memory. With --host, all have host memory. */
static bool place_anywhere(reduction_t *self, uint64_t *state)
{
    uint64_t own = random_fork(random_next(state), (uint64_t)world_rank);
    int way = random_below(state, 10);
    if (way == 0 || option_number("host", 0)) {
        reduction_place(self, MEMORY_HOST, MEMORY_HOST);
        return false;
    }
    int kinds = way < 3 ? MEMORY_KINDS : way < 5 ? MEMORY_PINNED : 1;
    memory_t input = random_below(&own, kinds);
    reduction_place(self, input, random_below(&own, kinds));
    return kinds == 1;
}

static void one_on_the_world(uint64_t *state)
{
    form_t form = random_below(state, FORMS);
    collective_t collective = random_below(state, REDUCTIONS);
    reduction_t self = reduction_draw(collective, draw_count(state), state);
    bool on_device = place_anywhere(&self, state);
    bool is_duplicate = random_percent(state, 20);
    if (is_duplicate)
        MPI_Type_dup(MPIX_BFLOAT16, &self.call.receive.types[0]);
    note(&self, form_name(form));
    routes_t before = on_device ? routes_now() : (routes_t){0};
    reduction_run(&self, form, MPI_COMM_WORLD);
    if (on_device)
        CHECK_ROUTE(before, expected_route(), form == PERSISTENT ? 2 : 1);
    if (is_duplicate)
        MPI_Type_free(&self.call.receive.types[0]);
    reduction_free(&self);
}

static void property(void)
{
    for_each_draw(one_on_the_world, option_number("cases", 120));
}

/* Several chunks of staging, or with --long=N as many numbers. */
static void long_calls(void)
{
    uint64_t state = 5;
    for (collective_t collective = ALLREDUCE; collective <= REDUCE_SCATTER; collective += 2) {
        reduction_t self = reduction_draw(collective, (int)option_number("long", 1200001), &state);
        reduction_place(&self, MEMORY_DEVICE, MEMORY_DEVICE);
        note(&self, "blocking");
        reduction_run(&self, BLOCKING, MPI_COMM_WORLD);
        reduction_free(&self);
    }
}

/* The host cuts a long call into pieces, on a rank whose result overlaps its input too. */
static void long_overlap(void)
{
    uint64_t state = 6;
    reduction_t self = reduction_draw(ALLREDUCE, 600001, &state);
    self.in_place = false;
    self.input = array_new(MEMORY_HOST, self.count + GUARD_BYTES, 0);
    self.output = array_new(world_rank == 0 ? MEMORY_HOST : MEMORY_DEVICE, self.count, 0);
    reduction_load(&self);
    char *shifted = self.input.buffer.data + GUARD_BYTES;
    call_make(&self.call, BLOCKING, send_buffer(&self),
              world_rank == 0 ? shifted : data_of(&self.output), MPI_COMM_WORLD, NULL);
    if (world_rank == 0)
        array_write(&self.output, (uint16_t *)shifted, self.count);
    free(reduction_check(&self));
    reduction_free(&self);
}

static MPI_Comm other_comm;
static CUstream stream;

/* Rank 0 is one group, and all others are the second. */
static void one_between_groups(uint64_t *state)
{
    form_t form = random_below(state, FORMS);
    bool to_root = random_percent(state, 50);
    reduction_t self = reduction_draw(to_root ? REDUCE : ALLREDUCE, draw_count(state), state);
    int root = self.call.root;
    self.in_place = false;
    self.first = world_rank == 0 ? 1 : 0;
    self.ranks = self.ranks == 0 ? 0 : world_rank == 0 ? world_size - 1 : 1;
    self.call.root = root == world_rank                 ? MPI_ROOT
                     : (root == 0) == (world_rank == 0) ? MPI_PROC_NULL
                                                        : root - self.first;
    place_anywhere(&self, state);
    note(&self, form_name(form));
    reduction_run(&self, form, other_comm);
    reduction_free(&self);
}

static void between_groups(void)
{
    MPI_Comm group;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 0, 0, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, world_rank == 0 ? 1 : 0, 0, &other_comm);
    for_each_draw(one_between_groups, 40);
    MPI_Comm_free(&other_comm);
    MPI_Comm_free(&group);
}

static void one_in_stream_order(uint64_t *state)
{
    bool scatters = random_percent(state, 50), captures = random_percent(state, 30);
    int count = option_number("long", 0) ? (int)option_number("long", 0) : draw_count(state);
    reduction_t self = reduction_draw(scatters ? REDUCE_SCATTER_BLOCK : ALLREDUCE, count, state);
    self.in_place &= !scatters;
    reduction_place(&self, MEMORY_DEVICE, MEMORY_DEVICE);
    note(&self, captures ? "captured" : "queued");
    reduction_load(&self);
    if (captures)
        capture_begin(stream);
    (scatters ? MPIX_Reduce_scatter_block_enqueue : MPIX_Allreduce_enqueue)(
        send_buffer(&self), data_of(&self.output), self.call.receive.counts[0], MPIX_BFLOAT16,
        self.call.op, other_comm);
    if (captures) {
        CUgraphExec graph = capture_end(stream);
        CU(cuGraphLaunch(graph, stream));
        CU(cuStreamSynchronize(stream));
        CU(cuGraphExecDestroy(graph));
    }
    CU(cuStreamSynchronize(stream));
    free(reduction_check(&self));
    reduction_free(&self);
}

static void stream_order(void)
{
    stream = stream_new();
    other_comm = stream_comm_of(MPI_COMM_WORLD, stream);
    for_each_draw(one_in_stream_order, option_number("cases", 40));
    MPI_Comm_free(&other_comm);
    CU(cuStreamDestroy(stream));
}

/* Every one of the 65,536 numbers meets a random one, under each op, in each kind of memory. */
static void local(void)
{
    enum {
        COUNT = 1 << 16
    };
    static uint16_t left[COUNT], right[COUNT];
    for (int i = 0; i < COUNT; i++)
        left[i] = (uint16_t)i;
    for (int step = 0; step < 3 * MODEL_OPS; step++) {
        model_op_t op = step % MODEL_OPS;
        array_t in = array_new(step < 2 * MODEL_OPS ? MEMORY_DEVICE : MEMORY_HOST, COUNT, 2);
        array_t in_out = array_new(step < MODEL_OPS ? MEMORY_DEVICE : MEMORY_HOST, COUNT, 0);
        test_note("Reduce_local, step %d", step);
        random_fill(random_fork((uint64_t)step, (uint64_t)world_rank), right, sizeof right);
        array_write(&in, left, COUNT);
        array_write(&in_out, right, COUNT);
        MPI_Reduce_local(data_of(&in), data_of(&in_out), COUNT, MPIX_BFLOAT16, op_of(op));
        uint16_t *results = array_read(&in_out, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            model_check(op, &(column_t){{left[i], right[i]}, true}, 0, 2, results[i], i);
        free(results);
        buffer_free(&in.buffer);
        buffer_free(&in_out.buffer);
    }
}

/*
 * Beside a kernel, ours cannot be loaded at first, and the host reduces in rank order. Beside one
 * that fills the GPU they cannot start, and the host takes over their tasks. The bits stay the
 * same.
 */
static void busy_gpu(void)
{
    reduction_t reductions[2 * REDUCTIONS];
    uint16_t *firsts[LENGTH(reductions)];
    uint64_t state = 3;
    hold_t *hold = hold_new();
    stream = stream_new();
    for (int i = 0; i < LENGTH(reductions); i++) {
        reductions[i] = reduction_draw(i % REDUCTIONS, i == 0 ? 300000 : 5000, &state);
        reduction_place(&reductions[i], MEMORY_DEVICE, MEMORY_DEVICE);
    }
    for (int pass = 0; pass < 3; pass++) {
        for (int i = 0; i < LENGTH(reductions); i++)
            reduction_load(&reductions[i]);
        MPI_Barrier(MPI_COMM_WORLD);
        bool holds = pass == 0 || (pass == 2 && world_rank == 0);
        if (holds)
            (pass == 0 ? hold_start : hold_whole_gpu)(hold, stream);
        for (reduction_t *self = reductions; self < reductions + LENGTH(reductions); self++) {
            note(self, (const char *[]){"staged", "undisturbed", "taken over"}[pass]);
            call_make(&self->call, BLOCKING, send_buffer(self), data_of(&self->output),
                      MPI_COMM_WORLD, NULL);
        }
        if (holds)
            hold_release(hold);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < LENGTH(reductions); i++) {
            uint16_t *results = reduction_check(&reductions[i]);
            size_t count = reductions[i].ranks > 0 ? reductions[i].result_count : 0;
            firsts[i] = pass == 0 ? results : firsts[i];
            CHECK(memcmp(results, firsts[i], 2 * count) == 0 || !expecting_our_kernels(),
                  "call %d gave other bits in pass %d", i, pass);
            if (pass > 0)
                free(results);
        }
    }
    for (int i = 0; i < LENGTH(reductions); i++) {
        free(firsts[i]);
        reduction_free(&reductions[i]);
    }
    hold_free(hold);
    CU(cuStreamDestroy(stream));
}

static void refuse_accumulates(const array_t *origin, MPI_Datatype pair)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPIX_BFLOAT16_SUM};
    uint16_t *window_memory;
    MPI_Win window;
    MPI_Win_allocate(16, 2, MPI_INFO_NULL, MPI_COMM_WORLD, &window_memory, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    memset(window_memory, 0, 16);
    MPI_Win_fence(0, window);
    for (int i = 0; i < 2 * LENGTH(ops); i++) {
        MPI_Datatype type = i % 2 == 0 ? MPIX_BFLOAT16 : pair;
        uint16_t fetched[2];
        CHECK(MPI_Accumulate(data_of(origin), 1, type, 0, 0, 1, type, ops[i / 2], window) !=
                      MPI_SUCCESS &&
                  MPI_Get_accumulate(data_of(origin), 1, type, fetched, 1, type, 0, 0, 1, type,
                                     ops[i / 2], window) != MPI_SUCCESS,
              "accumulate %d was accepted", i);
    }
    if (world_rank == 0)
        MPI_Put(data_of(origin), 1, MPIX_BFLOAT16, 1, 1, 1, MPIX_BFLOAT16, window);
    MPI_Win_fence(0, window);
    CHECK(window_memory[0] == 0 && window_memory[1] == (world_rank == 1 ? 0x3f80 : 0),
          "the window holds %#x and %#x", window_memory[0], window_memory[1]);
    MPI_Win_free(&window);
}

/* With mpi_param_check off, this reaches the plug-in. */
static void predefined_op(void)
{
    MPI_Comm comm = world_copy();
    uint16_t one = 0x3f80;
    errors_record(comm);
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPIX_BFLOAT16, MPI_SUM, comm), MPI_ERR_OP);
    MPI_Comm_free(&comm);
}

static void refusals(void)
{
    MPI_Comm comm = world_copy();
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPIX_BFLOAT16, &pair);
    MPI_Type_commit(&pair);
    errors_record(comm);
    CHECK(MPIX_Bfloat16_op(MPI_BAND) == MPI_OP_NULL, "MPI_BAND has a counterpart");
    for (int on_host = 0; on_host < 2; on_host++) {
        array_t array = array_new(on_host ? MEMORY_HOST : MEMORY_DEVICE, 2, 0);
        array_write(&array, (uint16_t[]){0x3f80, 0x3f80}, 2);
#define REDUCE_AS(type, op) MPI_Allreduce(MPI_IN_PLACE, data_of(&array), 1, type, op, comm)
        CHECK_ERROR(REDUCE_AS(MPIX_BFLOAT16, MPI_SUM), MPI_ERR_OP);
        CHECK_ERROR(REDUCE_AS(MPI_FLOAT, MPIX_BFLOAT16_SUM), MPI_ERR_TYPE);
        CHECK_ERROR(REDUCE_AS(MPI_INT16_T, MPIX_BFLOAT16_MIN), MPI_ERR_TYPE);
        CHECK_ERROR(REDUCE_AS(pair, MPIX_BFLOAT16_SUM), MPI_ERR_TYPE);
        uint16_t *numbers = array_read(&array, 2);
        CHECK(numbers[0] == 0x3f80 && numbers[1] == 0x3f80, "a refused call has written");
        if (on_host)
            refuse_accumulates(&array, pair);
        free(numbers);
        buffer_free(&array.buffer);
    }
    MPI_Type_free(&pair);
    MPI_Comm_free(&comm);
}

/* Without the plug-in, only the op's own function can notice. It ends the job. */
static void wrong_type_without_plugin(void)
{
    float values[] = {1, 2};
    MPI_Reduce_local(&values[0], &values[1], 1, MPI_FLOAT, MPIX_BFLOAT16_SUM);
    CHECK(false, "the call returned");
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"busy", busy_gpu},
                                        {"property", property},
                                        {"long", long_calls},
                                        {"long-overlap", long_overlap},
                                        {"between-groups", between_groups},
                                        {"stream-order", stream_order},
                                        {"local", local},
                                        {"refusals", refusals},
                                        {"predefined-op", predefined_op},
                                        {"wrong-type", wrong_type_without_plugin}};
    return test_main(argc, argv, cases, LENGTH(cases));
}
