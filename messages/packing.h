/* Packing of device memory outside a direct message: for fragments, MPI_Pack and their like. */
#ifndef ONC_MESSAGES_PACKING_H
#define ONC_MESSAGES_PACKING_H

#include "compat/counts.h"
#include "runtime/datatype/block.h"

void packing_hooks_start(void);
void packing_hooks_stop(void);

/* The type of a block at a message's own address, which goes through pipeline.c. Or NULL. */
ompi_datatype_t *packing_piped_byte(void);

/* host_copies.c */
int pack_external(const char *representation, const void *data, compat_count_t count,
                  ompi_datatype_t *type, void *packed, MPI_Aint size, MPI_Aint *position);
int unpack_external(const char *representation, const void *packed, MPI_Aint size,
                    MPI_Aint *position, void *data, compat_count_t count, ompi_datatype_t *type);

/* For buffered sends. */
void *lend_buffer(void *address, size_t bytes);
void *take_buffer_back(void *lent);

#endif
