/* Messages that share a launch become one copy if they adjoin at both ends, and only then. */
#include "tests/mpi/support/memory.h"

#include <stdlib.h>
#include <string.h>

#define OTHER (1 - world_rank)

enum {
    MESSAGES = 48,
    PASSES = 5 /* the first ones go through scratch */
};

/* Where a message lies in its buffer, counted in messages. */
typedef size_t (*place_fn)(size_t message);

static size_t in_order(size_t message)
{
    return message;
}

static size_t in_swapped_runs(size_t message)
{
    return message ^ 4;
}

static size_t in_runs_with_gaps(size_t message)
{
    return message + message / 3;
}

static void exchange(char *const sent[], char *const received[], size_t bytes)
{
    MPI_Request requests[2 * MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Irecv(received[i], (int)bytes, MPI_BYTE, OTHER, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Isend(sent[i], (int)bytes, MPI_BYTE, OTHER, 0, MPI_COMM_WORLD, &requests[MESSAGES + i]);
    }
    MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
}

static void check_slices(size_t bytes, place_fn from, place_fn to)
{
    const size_t total = bytes * 2 * MESSAGES;
    buffer_t source = buffer_new(MEMORY_DEVICE, total), target = buffer_new(MEMORY_DEVICE, total);
    char *theirs = test_allocate(total, 1), *wanted = test_allocate(total, 1);
    char *found = test_allocate(total, 1);
    for (int pass = 0; pass < PASSES; pass++) {
        char *sent[MESSAGES], *received[MESSAGES];
        random_fill(2 * pass + world_rank, found, total);
        buffer_write(&source, 0, found, total);
        random_fill(2 * pass + OTHER, theirs, total);
        memset(wanted, pass, total);
        buffer_write(&target, 0, wanted, total);
        for (size_t i = 0; i < MESSAGES; i++) {
            sent[i] = source.data + from(i) * bytes;
            received[i] = target.data + to(i) * bytes;
            memcpy(wanted + to(i) * bytes, theirs + from(i) * bytes, bytes);
        }
        exchange(sent, received, bytes);
        buffer_read(&target, 0, found, total);
        CHECK(memcmp(found, wanted, total) == 0, "pass %d is wrong", pass);
    }
    free(found);
    free(wanted);
    free(theirs);
    buffer_free(&target);
    buffer_free(&source);
}

static void slices_of_one_buffer(void)
{
    const size_t sizes[] = {7, 512, 20011};
    const place_fn places[] = {in_order, in_swapped_runs, in_runs_with_gaps};
    for (int size = 0; size < LENGTH(sizes); size++) {
        for (int from = 0; from < LENGTH(places); from++) {
            for (int to = 0; to < LENGTH(places); to++) {
                test_note("%zu bytes, from places %d to places %d", sizes[size], from, to);
                check_slices(sizes[size], places[from], places[to]);
            }
        }
    }
}

/* A real driver puts these side by side. */
static void separate_allocations(void)
{
    const size_t bytes = 512;
    buffer_t buffers[2 * MESSAGES];
    char *data[2 * MESSAGES];
    for (int i = 0; i < LENGTH(buffers); i++) {
        buffers[i] = buffer_new(MEMORY_DEVICE, bytes);
        data[i] = buffers[i].data;
    }
    for (int pass = 0; pass < PASSES; pass++) {
        for (int i = 0; i < MESSAGES; i++) {
            buffer_set_ramp(&buffers[i], 1000 * i + 2 * pass + world_rank, 1);
        }
        exchange(data, data + MESSAGES, bytes);
        for (int i = 0; i < MESSAGES; i++) {
            buffer_check_ramp(&buffers[MESSAGES + i], 1000 * i + 2 * pass + OTHER, 1);
        }
    }
    for (int i = 0; i < LENGTH(buffers); i++) {
        buffer_free(&buffers[i]);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"slices", slices_of_one_buffer},
        {"allocations", separate_allocations},
    };
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
