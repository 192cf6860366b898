/* The program's own NCCL communicator of all ranks, each of which needs a GPU or a host id. */
#ifndef TEST_SUPPORT_OWN_NCCL_H
#define TEST_SUPPORT_OWN_NCCL_H

/* Loads --nccl=FILE, by default the library that the plug-in uses. */
void own_nccl_load(void);

/* Loads it too, and makes one MPI_Bcast of host memory. */
void own_nccl_share_id(void);

/*
 * Makes an ncclAllReduce on the default stream, waits for the whole device and checks the sum. The
 * first call starts NCCL, and shares its id unless that has been done.
 */
void own_nccl_sum(void);

void own_nccl_stop(void);

#endif
