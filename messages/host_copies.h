/*
 * Where Open MPI works on a buffer with the CPU alone, it gets host memory in the
 * buffer's place.
 */
#ifndef ONC_MESSAGES_HOST_COPIES_H
#define ONC_MESSAGES_HOST_COPIES_H

#include "compat/counts.h"
#include "runtime/datatype/block.h"

int pack_external(const char *representation, const void *data, compat_count_t count,
                  ompi_datatype_t *type, void *packed, MPI_Aint size, MPI_Aint *position);
int unpack_external(const char *representation, const void *packed, MPI_Aint size,
                    MPI_Aint *position, void *data, compat_count_t count, ompi_datatype_t *type);

/* For buffered sends. */
void *lend_buffer(void *address, size_t bytes);
void *take_buffer_back(void *lent);

#endif
