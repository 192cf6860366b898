/* An entry is one way to do one piece of work. The entries of a race are timed in turns. */
#ifndef BENCH_ENTRY_H
#define BENCH_ENTRY_H

#include "tools/bench/worker/collective.h"
#include "tools/bench/worker/memory.h"

typedef struct entry entry_t;

typedef struct {
    const char *name;
    /* What a sample times. Every rank calls each of these hooks. */
    void (*run)(entry_t *entry);
    /* Optional, untimed: before the first sample (false if it cannot be done here), after
     * each one, and after the last. */
    bool (*set_up)(entry_t *entry);
    void (*tidy)(entry_t *entry);
    void (*tear_down)(entry_t *entry);
    void (*begin_round)(entry_t *entry);  /* optional, once the round has its data */
    void (*begin_sample)(entry_t *entry); /* optional, untimed */
    /* In place of samples: one figure from each rank, of which the largest counts. */
    double (*measure)(entry_t *entry);
    bool has_result;   /* it leaves the collective's result in the output buffer */
    bool calls_mpi;    /* so that it has a route */
    bool rank_per_gpu; /* only the first rank on each GPU takes part */
    bool bounces;      /* it needs contiguous copies of its buffers in `bounce_memory` */
    memory_t bounce_memory;
} method_t;

struct entry {
    long id;
    const method_t *method;
    const collective_t *collective;
    form_t form;
    size_t misalignment; /* in bytes */
    int duplicates;
    size_t parts;     /* the buffers hold the data of this many calls, end to end */
    int round_trips;  /* in each sample of a ping-pong, which is the mean time of one way */
    unsigned work_us; /* of the host or a kernel, after a ring's posts */
    bool user_op;     /* a sum of doubles, in place of MPI_SUM */
    bool stepped;     /* a kernel and a stream synchronisation come before each sample */

    buffer_t input, output;
    size_t count; /* the collective's count argument, in elements */
    call_t call;
    MPI_Win window;
    void *window_memory;     /* if MPI_Win_allocate has made it */
    struct ordered *ordered; /* a stream communicator */
    const entry_t *baseline; /* the first entry of the race */

    double uncounted_us; /* a method's `run` may take this off its sample */
    double estimate_us;
    double sample_us; /* all the time that a sample takes, counted or not */
    double *samples;
    int sample_count;
    bool wrong;
};

/* Reads "id=3,method=mpi,collective=bcast,count=1024,..." and reserves the memory it needs. */
void entry_parse(entry_t *entry, char *text);

/* Attaches the buffers and sets the method up; false if it cannot run here. */
bool entry_open(entry_t *entry);
void entry_close(entry_t *entry);

/* Poisons the output and gives the input fresh values. */
void entry_prepare(entry_t *entry);
void entry_check(entry_t *entry);

#endif
