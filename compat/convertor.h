/* Lets us do the packing wherever libmpi packs. docs/compat.md lists what this touches. */
#ifndef ONC_COMPAT_CONVERTOR_H
#define ONC_COMPAT_CONVERTOR_H

#include "compat/counts.h"
#include "runtime/datatype/packing.h"

#include "ompi/datatype/ompi_datatype.h"

typedef struct {
    /* Whether `move` should have a device buffer with gaps, in place of Open MPI. */
    bool (*wants)(block_t block);
    /* Moves bytes [first, first + bytes) of the packed form. With false, Open MPI does the rest. */
    bool (*move)(block_t block, size_t first, size_t bytes, void *packed, direction_t direction);
    /* The same for the bytes of compat_piped_byte. */
    void (*pipe)(void *owner, size_t first, size_t bytes, void *packed);
    /* These take the place of the functions of libmpi that they call in the end. */
    __typeof__(ompi_datatype_pack_external) *pack_external;
    __typeof__(ompi_datatype_unpack_external) *unpack_external;
    /* What Open MPI gets in place of the buffer of MPI_Buffer_attach; NULL if memory is short. */
    void *(*lend_buffer)(void *address, size_t bytes);
    void *(*take_buffer_back)(void *lent); /* returns the application's address */
} compat_packing_hooks_t;

/* False if libmpi was linked so that the external32 and buffer hooks cannot be installed. */
bool compat_packing_attach(const compat_packing_hooks_t *given);
void compat_packing_detach(void);

/*
 * A type of one byte, which pml/ob1 sends and receives in fragments that `pipe` fills and empties.
 * The buffer's address is only passed on to that, and the count is above 1. NULL without the hooks.
 */
ompi_datatype_t *compat_piped_byte(void);

#endif
