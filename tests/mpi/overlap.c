/* Send and receive buffers in one allocation. MPI forbids them to overlap, but programs do it, and
 * on host buffers get what they would get from a copy of the send buffer.
 *
 *   --count=N  words in a block      --host  blocking calls on host buffers, and no CUDA
 */
#include "tests/mpi/support/start.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/call.h"

#include <stdlib.h>
#include <string.h>

#define WORD sizeof(uint32_t)

typedef struct {
    call_t call;
    size_t send_at, receive_at, words; /* places in the allocation, and its length */
    const char *route;                 /* or NULL for any */
} overlap_t;

static team_t *team;
static int count;

static overlap_t overlap_for(collective_t collective)
{
    overlap_t overlap = {.call = {.collective = collective, .op = MPI_SUM, .root = world_size - 1},
                         .words = (size_t)count * (size_t)world_size};
    for (int rank = 0; rank < world_size; rank++) {
        overlap.call.receive.counts[rank] = count;
        overlap.call.receive.places[rank] = rank * count;
        overlap.call.receive.types[rank] = MPI_UINT32_T;
    }
    overlap.call.send = overlap.call.receive;
    return overlap;
}

/* Gives the buffer new contents, and returns what it should hold after the call. */
static uint32_t *load(const overlap_t *overlap, const buffer_t *buffer)
{
    static uint64_t loads;
    uint32_t *copy = test_allocate(overlap->words, WORD);
    uint32_t *expected = test_allocate(overlap->words, WORD);
    random_fill(random_fork(loads++, (uint64_t)world_rank), copy, buffer->bytes);
    memcpy(expected, copy, buffer->bytes);
    buffer_write(buffer, 0, copy, buffer->bytes);
    call_make(&overlap->call, BLOCKING, copy + overlap->send_at, expected + overlap->receive_at,
              team->reference, NULL);
    free(copy);
    return expected;
}

static void check(const buffer_t *buffer, const uint32_t *expected)
{
    uint32_t *found = test_allocate(buffer->bytes, 1);
    buffer_read(buffer, 0, found, buffer->bytes);
    for (size_t i = 0; i < buffer->bytes / WORD; i++)
        CHECK(found[i] == expected[i], "word %zu is %u, not %u", i, found[i], expected[i]);
    free(found);
}

static void run_form(const overlap_t *overlap, form_t form, const buffer_t *buffer)
{
    MPI_Request request = MPI_REQUEST_NULL;
    test_note("%s %s, sending from word %zu and receiving at %zu", form_name(form),
              collective_name(overlap->call.collective), overlap->send_at, overlap->receive_at);
    for (int run = 0; run < 2; run++) {
        uint32_t *expected = load(overlap, buffer);
        routes_t before = overlap->route ? routes_now() : (routes_t){0};
        if (request == MPI_REQUEST_NULL)
            call_make(&overlap->call, form, buffer->data + overlap->send_at * WORD,
                      buffer->data + overlap->receive_at * WORD, team->comm, &request);
        if (form == PERSISTENT)
            MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (overlap->route)
            CHECK_ROUTE(before, overlap->route, 1);
        check(buffer, expected);
        free(expected);
    }
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

static void run(overlap_t overlap)
{
    bool on_host = chosen_memory() == MEMORY_HOST;
    buffer_t buffer = buffer_new(chosen_memory(), overlap.words * WORD);
    team = team_unprimed("a copy of the world", world_copy());
    if (on_host)
        overlap.route = NULL;
    else
        prime(team->comm);
    for (form_t form = BLOCKING; form < (on_host ? NONBLOCKING : FORMS); form++)
        run_form(&overlap, form, &buffer);
    team_free(team);
    buffer_free(&buffer);
}

static size_t own_block(void)
{
    return (size_t)world_rank * (size_t)count;
}

static void reduce_scatter_block(void)
{
    overlap_t overlap = overlap_for(REDUCE_SCATTER_BLOCK);
    run(overlap);
    overlap.receive_at = own_block();
    run(overlap);
}

/* Later ranks get more, so their results cover several of the first blocks. */
static void reduce_scatter(void)
{
    overlap_t overlap = overlap_for(REDUCE_SCATTER);
    for (int rank = 0; rank < world_size; rank++)
        overlap.call.receive.counts[rank] = count * (rank + 1) / world_size;
    run(overlap);
}

static void gathers(void)
{
    static const collective_t collectives[] = {ALLGATHER, ALLGATHERV, GATHER, GATHERV};
    for (int i = 0; i < LENGTH(collectives); i++) {
        overlap_t overlap = overlap_for(collectives[i]);
        overlap.send_at = own_block();
        run(overlap);
    }
}

static void scatters(void)
{
    for (collective_t collective = SCATTER; collective <= SCATTERV; collective++) {
        overlap_t overlap = overlap_for(collective);
        overlap.receive_at = own_block();
        run(overlap);
    }
}

static void scans(void)
{
    run(overlap_for(SCAN));
    run(overlap_for(EXSCAN));
}

/* On host buffers the result depends on timing. */
static void alltoalls(void)
{
    run(overlap_for(ALLTOALL));
    run(overlap_for(ALLTOALLV));
}

/* Blocks to send and to receive alternate. That is legal, and no reason to stage. */
static void interleaved(void)
{
    for (collective_t collective = ALLTOALLV; collective <= ALLTOALLW; collective++) {
        overlap_t overlap = overlap_for(collective);
        int unit = collective == ALLTOALLW ? (int)WORD : 1;
        for (int rank = 0; rank < world_size; rank++)
            overlap.call.send.places[rank] = overlap.call.receive.places[rank] =
                2 * rank * count * unit;
        overlap.receive_at = (size_t)count;
        overlap.words *= 2;
        overlap.route = expected_route();
        run(overlap);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"reduce-scatter-block", reduce_scatter_block},
                                        {"reduce-scatter", reduce_scatter},
                                        {"gathers", gathers},
                                        {"scatters", scatters},
                                        {"scans", scans},
                                        {"alltoalls", alltoalls},
                                        {"interleaved", interleaved}};
    test_setup(argc, argv);
    count = (int)option_number("count", 5000);
    return test_main_or_host(argc, argv, cases, LENGTH(cases));
}
