#include "tools/bench/worker/entry.h"

#include "tools/bench/worker/exchange.h"
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"

#include <mpi-ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char *const form_names[] = {"blocking", "nonblocking", "persistent"};
static const char *const memory_names[] = {"device",       "pool",    "virtual", "small-pieces",
                                           "large-pieces", "managed", "pinned",  "host"};
static const char *const element_names[] = {"int8", "float16", "float32", "float64"};

#define CHOICE(names, word) choice(names, COUNT_OF(names), word)
static int choice(const char *const *names, size_t count, const char *word)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], word) == 0)
            return (int)i;
    fail("'%s' is not one of %s, ..., %s", word, names[0], names[count - 1]);
}

static void set_field(entry_t *entry, const char *key, const char *value)
{
    long number = strtol(value, NULL, 10);
    if (strcmp(key, "id") == 0)
        entry->id = number;
    else if (strcmp(key, "method") == 0)
        entry->method = method_named(value);
    else if (strcmp(key, "collective") == 0)
        entry->collective = collective_named(value);
    else if (strcmp(key, "form") == 0)
        entry->form = (form_t)CHOICE(form_names, value);
    else if (strcmp(key, "memory") == 0)
        entry->input.memory = entry->output.memory = (memory_t)CHOICE(memory_names, value);
    else if (strcmp(key, "element") == 0)
        entry->input.pattern.element = (element_t)(1 << CHOICE(element_names, value));
    else if (strcmp(key, "count") == 0)
        entry->input.pattern.count = (size_t)number;
    else if (strcmp(key, "stride") == 0)
        entry->input.pattern.stride = (unsigned)number;
    else if (strcmp(key, "misalignment") == 0)
        entry->misalignment = (size_t)number;
    else if (strcmp(key, "duplicates") == 0)
        entry->duplicates = (int)number;
    else if (strcmp(key, "parts") == 0)
        entry->parts = (size_t)MAX(number, 1);
    else if (strcmp(key, "round_trips") == 0)
        entry->round_trips = (int)number;
    else if (strcmp(key, "work_us") == 0)
        entry->work_us = (unsigned)number;
    else if (strcmp(key, "stepped") == 0)
        entry->stepped = number;
    else if (strcmp(key, "user_op") == 0)
        entry->user_op = number;
    else
        fail("an entry has no field '%s'", key);
}

/* Bcast has one buffer, which is the root's input and the other ranks' output. */
static role_t input_role(const entry_t *entry)
{
    return entry->collective->shape == SHAPE_BCAST ? ARENA_OUTPUT : ARENA_INPUT;
}

static role_t bounce_role(role_t role)
{
    return role == ARENA_INPUT ? ARENA_BOUNCE_INPUT : ARENA_BOUNCE_OUTPUT;
}

static void reserve(const entry_t *entry, const buffer_t *buffer, role_t role)
{
    size_t bytes = pattern_span(&buffer->pattern);
    /* Ranks with no result still get a real buffer, which some implementations look at. */
    bytes = MAX(bytes, entry->count * buffer->pattern.stride * buffer->pattern.element);
    arena_reserve(buffer->memory, role, bytes + entry->misalignment);
    if (entry->method->bounces)
        arena_reserve(entry->method->bounce_memory, bounce_role(role), bytes);
}

static void describe_collective(entry_t *entry)
{
    int group = entry->method->rank_per_gpu ? job.ranks_per_gpu : 1;
    entry->input.pattern.count *= entry->parts;
    entry->count = describe_buffers(entry->collective->shape, job.rank / group, job.ranks / group,
                                    &entry->input.pattern, &entry->output.pattern);
    entry->count /= entry->parts;
    if (job.rank % group != 0)
        entry->input.pattern.count = entry->output.pattern.count = 0;
}

static void describe_exchange(entry_t *entry)
{
    shape_t shape = entry->collective->shape;
    entry->input.pattern.count *= entry->parts;
    exchange_t *exchange = exchange_plan(shape, &entry->input.pattern, &entry->output.pattern);
    if (shape == SHAPE_PING_PONG)
        exchange->round_trips = entry->round_trips = MAX(entry->round_trips, 1);
    entry->call.exchange = exchange;
    exchange->parts = entry->parts;
    entry->count = exchange->count / entry->parts;
}

void entry_parse(entry_t *entry, char *text)
{
    *entry = (entry_t){.method = method_named("mpi"),
                       .collective = collective_named("allreduce"),
                       .parts = 1,
                       .input.pattern = {.stride = 1, .element = ELEMENT_FLOAT32}};
    for (char *value; (value = strsep(&text, ","));) {
        const char *key = strsep(&value, "=");
        set_field(entry, key, value ? value : "");
    }

    if (is_exchange(entry->collective->shape))
        describe_exchange(entry);
    else
        describe_collective(entry);
    reserve(entry, &entry->input, input_role(entry));
    reserve(entry, &entry->output, ARENA_OUTPUT);
}

static MPI_Datatype element_type(element_t element)
{
    switch (element) {
    case ELEMENT_INT8:
        return MPI_INT8_T;
    case ELEMENT_FLOAT32:
        return MPI_FLOAT;
    case ELEMENT_FLOAT64:
        return MPI_DOUBLE;
    default:
#ifdef MPIX_C_FLOAT16
        return MPIX_C_FLOAT16;
#else
        return MPI_DATATYPE_NULL;
#endif
    }
}

static bool uses_vector_type(const entry_t *entry)
{
    return entry->input.pattern.stride > 1 && (!entry->method->bounces || entry->user_op);
}

static MPI_Datatype vector_type(size_t count, const pattern_t *pattern)
{
    MPI_Datatype vector, padded;
    MPI_Type_vector((int)count, 1, (int)pattern->stride, element_type(pattern->element), &vector);
    MPI_Aint extent = (MPI_Aint)(count * pattern->stride * pattern->element);
    MPI_Type_create_resized(vector, 0, extent, &padded);
    MPI_Type_free(&vector);
    MPI_Type_commit(&padded);
    return padded;
}

bool entry_open(entry_t *entry)
{
    const method_t *method = entry->method;
    const pattern_t *pattern = &entry->input.pattern;
    memory_t memory = entry->input.memory;
    call_t *call = &entry->call;
    call->request = MPI_REQUEST_NULL;
    if (element_type(pattern->element) == MPI_DATATYPE_NULL)
        return false;

    call->input = entry->input.address = arena(memory, input_role(entry)) + entry->misalignment;
    call->output = entry->output.address = arena(memory, ARENA_OUTPUT) + entry->misalignment;
    if (method->bounces) {
        memory = method->bounce_memory;
        call->input = arena(memory, bounce_role(input_role(entry)));
        call->output = arena(memory, ARENA_BOUNCE_OUTPUT);
    }
    call->comm = memory_is_on_host(memory) ? job.host_comm : job.device_comm;
    call->op = entry->user_op ? user_op_sum() : MPI_SUM;
    if (uses_vector_type(entry))
        call_describe(call, 1, vector_type(entry->count, pattern), job.ranks);
    else
        call_describe(call, entry->count, element_type(pattern->element), job.ranks);
    if (call->exchange)
        exchange_open(entry->collective->shape, call);
    if (entry->form == FORM_PERSISTENT)
        entry->collective->issue(call, FORM_PERSISTENT);
    return !method->set_up || method->set_up(entry);
}

void entry_close(entry_t *entry)
{
    if (entry->call.type && entry->method->tear_down)
        entry->method->tear_down(entry);
    if (entry->call.request != MPI_REQUEST_NULL)
        MPI_Request_free(&entry->call.request);
    if (entry->call.type && uses_vector_type(entry))
        MPI_Type_free(&entry->call.type);
    if (entry->call.type && entry->call.exchange)
        exchange_close(entry->collective->shape, &entry->call);
    call_release(&entry->call);
    free(entry->samples);
}

void entry_prepare(entry_t *entry)
{
    static unsigned seed;
    if (!entry->method->has_result)
        return;
    entry->input.pattern.seed = entry->output.pattern.seed = ++seed;
    buffer_poison(&entry->output);
    buffer_fill(&entry->input);
    if (entry->method->begin_round)
        entry->method->begin_round(entry);
    gpu_settle();
}

void entry_check(entry_t *entry)
{
    if (!entry->method->has_result)
        return;
    if (entry->call.exchange)
        entry->wrong |= !exchange_is_right(entry->call.exchange, &entry->output);
    else
        entry->wrong |= !buffer_is_right(&entry->output);
}
