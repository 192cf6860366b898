/*
 * Receivers give a larger count than is sent. MPI forbids that, but Open MPI delivers what was sent
 * and leaves the rest of the buffer alone. --host: no CUDA, and so no plug-ins, are needed.
 */
#include "tests/mpi/support/start.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/call.h"

enum {
    UNTOUCHED = 7
};

typedef struct {
    collective_t collective;
    form_t form;
    int sent, room; /* in words, for each block */
    memory_t at_root, elsewhere;
} setting_t;

static void check_block(const buffer_t *buffer, int place, const setting_t *with, uint32_t first)
{
    buffer_t part = *buffer;
    part.data += (size_t)place * 4;
    part.bytes = (size_t)with->sent * 4;
    buffer_check_ramp(&part, first, 1);
    part.data += part.bytes;
    part.bytes = (size_t)(with->room - with->sent) * 4;
    buffer_check_ramp(&part, UNTOUCHED, 0);
}

/* Rank 0 is the root. Each rank's send buffer counts up from a million times its rank. */
static void run(const setting_t *with, MPI_Comm comm)
{
    const uint32_t million = 1000000;
    collective_t collective = with->collective;
    bool is_root = world_rank == 0;
    call_t call = {.collective = collective};
    for (int i = 0; i < world_size; i++) {
        bool exact = collective == BCAST ? is_root : collective == ALLTOALLV && i == world_rank;
        call.send.counts[i] = with->sent;
        call.send.places[i] = i * with->sent;
        call.receive.counts[i] = exact ? with->sent : with->room;
        call.receive.places[i] = i * with->room;
        call.send.types[i] = call.receive.types[i] = MPI_UINT32_T;
    }
    test_note("%s %s of %d words into %d, from %s to %s memory", form_name(with->form),
              collective_name(collective), with->sent, with->room, memory_name(with->at_root),
              memory_name(with->elsewhere));
    sum_t buffers =
        sum_new(is_root ? with->at_root : with->elsewhere, (size_t)world_size * with->room * 4);
    buffer_set_ramp(&buffers.send, million * (uint32_t)world_rank, 1);
    buffer_set_ramp(&buffers.receive, UNTOUCHED, 0);
    MPI_Request request = MPI_REQUEST_NULL;
    call_make(&call, with->form, buffers.send.data,
              collective == BCAST && is_root ? buffers.send.data : buffers.receive.data, comm,
              &request);
    if (with->form == PERSISTENT)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);

    uint32_t own_block = (uint32_t)(world_rank * with->sent);
    if (collective == BCAST && !is_root)
        check_block(&buffers.receive, 0, with, 0);
    if (collective == SCATTERV)
        check_block(&buffers.receive, 0, with, own_block);
    for (int i = 0;
         i < world_size && (collective == ALLTOALLV || (collective == GATHERV && is_root)); i++)
        check_block(&buffers.receive, i * with->room, with,
                    million * (uint32_t)i + (collective == ALLTOALLV ? own_block : 0));
    sum_free(&buffers);
}

/* With a fresh communicator, one that has had host calls, or one that has had device calls. */
static void run_after(int history, const setting_t *with)
{
    MPI_Comm comm = world_copy();
    for (int i = 0; history == 1 && i < 5; i++)
        sum_once(comm, MEMORY_HOST, 4, NULL);
    if (history == 2)
        sum_once(comm, chosen_memory(), 4, NULL);
    run(with, comm);
    sum_once(comm, chosen_memory(), 64, NULL);
    MPI_Comm_free(&comm);
}

static void run_all(collective_t collective, const int (*sizes)[2], int count)
{
    for (int step = 0; step < count * FORMS * 3 * 3; step++) {
        int memories = step / 3 % 3;
        const int *size = sizes[step / 9 / FORMS];
        setting_t with = {collective,
                          step / 9 % FORMS,
                          size[0],
                          size[1],
                          memories == 1 ? MEMORY_HOST : chosen_memory(),
                          memories == 2 ? MEMORY_HOST : chosen_memory()};
        run_after(step % 3, &with);
    }
}

/* The last crosses the size from which ranks on several nodes agree on every call. */
static void bcast(void)
{
    static const int sizes[][2] = {{1, 2}, {100, 1000}, {20000, 30000}, {1000, 300000}};
    run_all(BCAST, sizes, LENGTH(sizes));
}

static void others(void)
{
    static const int sizes[][2] = {{100, 1000}};
    run_all(SCATTERV, sizes, 1);
    run_all(GATHERV, sizes, 1);
    run_all(ALLTOALLV, sizes, 1);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"bcast", bcast}, {"others", others}};
    return test_main_or_host(argc, argv, cases, LENGTH(cases));
}
