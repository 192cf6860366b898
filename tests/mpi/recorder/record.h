/* What coll/recorder notes. A test finds the record by its symbol, and names the communicator. */
#ifndef TEST_RECORDER_RECORD_H
#define TEST_RECORDER_RECORD_H

#include <mpi.h>

#define RECORD_SYMBOL "mca_coll_recorder_record"

enum {
    MOST_RECORDED = 1024
};

typedef struct {
    char name[32]; /* of the coll function, such as "iallreduce" */
} recorded_call_t;

typedef struct {
    MPI_Comm comm;
    int count; /* goes on beyond the calls that fit */
    recorded_call_t calls[MOST_RECORDED];
} record_t;

#endif
