/* Any access to any memory, by way of packed copies on the host. An int is an MPI error code. */
#ifndef ONC_ONESIDED_BY_HOST_H
#define ONC_ONESIDED_BY_HOST_H

#include "onesided/access.h"

/* How many bytes by_host_read_origin writes: the origin's, and then those to compare with. */
size_t by_host_sent_bytes(const rma_call_t *call, size_t bytes);
int by_host_read_origin(const access_t *access, char *sent);

static inline bool by_host_reads_target(const rma_call_t *call)
{
    return call_fetches(call) || call->op != MPI_REPLACE;
}

/* Whether it writes, given the target's values in `old` if it reads them. */
bool by_host_writes(const rma_call_t *call, size_t bytes, const char *sent, const char *old);

/* Leaves in `sent` what it then writes. */
CUresult by_host_combine(const rma_call_t *call, size_t bytes, char *sent, char *old);

/* The target's part. The caller has locked it for an atomic call. `old` gets the earlier values, if
 * they are read. */
CUresult by_host_update(const rma_call_t *call, onc_gpu_t *gpu, onc_end_t target, size_t bytes,
                        char *sent, char *old);

/* All of an access to mapped memory. */
int by_host_run(access_t *access);

/* The one predefined type that the block consists of, or MPI_BYTE. */
ompi_datatype_t *element_of(block_t block);

/* Turns packed bytes into an array of elements, which may have padding. NULL if out of memory. */
char *elements_from(char *packed, size_t bytes, ompi_datatype_t *element);

#endif
