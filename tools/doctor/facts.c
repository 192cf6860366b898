#include "tools/doctor/facts.h"

#include <err.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static FILE *stream;
static char *text;
static size_t length;

static FILE *pending(void)
{
    if (!stream && !(stream = open_memstream(&text, &length)))
        err(EXIT_FAILURE, "open_memstream");
    return stream;
}

static void find_position(int *rank, int *size)
{
    int started = 0;
    *rank = 0;
    *size = 1;
    MPI_Initialized(&started);
    if (started) {
        MPI_Comm_rank(MPI_COMM_WORLD, rank);
        MPI_Comm_size(MPI_COMM_WORLD, size);
    }
}

void fact(const char *format, ...)
{
    int rank, size;
    find_position(&rank, &size);
    fprintf(pending(), "fact\t%d\t", rank);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(pending(), format, arguments);
    va_end(arguments);
    fputc('\n', pending());
}

static void print_facts_of(int rank)
{
    MPI_Status status;
    int count;
    MPI_Probe(rank, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_CHAR, &count);
    char *received = malloc((size_t)count + 1);
    if (!received)
        err(EXIT_FAILURE, "malloc");
    MPI_Recv(received, count, MPI_CHAR, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    fwrite(received, 1, (size_t)count, stdout);
    free(received);
}

/* Point to point, because collectives are what is being examined. */
void facts_print(void)
{
    int rank, size;
    find_position(&rank, &size);
    fclose(pending());
    stream = NULL;
    if (rank == 0) {
        fputs(text, stdout);
        for (int peer = 1; peer < size; peer++)
            print_facts_of(peer);
        fflush(stdout);
    } else {
        MPI_Send(text, (int)length, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    }
    free(text);
}

bool true_of_any_rank(bool claim)
{
    MPI_Allreduce(MPI_IN_PLACE, &claim, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
    return claim;
}
