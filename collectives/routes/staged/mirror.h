/*
 * A host stand-in for one side of a call. Its counts and its types' sizes are those of the
 * original, so that the modules below choose the same algorithm as on ranks with host buffers.
 */
#ifndef ONC_ROUTES_STAGED_MIRROR_H
#define ONC_ROUTES_STAGED_MIRROR_H

#include "collectives/call/side.h"
#include "runtime/transfer/transfer.h"

typedef struct {
    pinned_t *packed; /* the blocks' data, one after the other; NULL if nothing is mirrored */
    side_t device, host;
    void *arrays; /* of the host side */
    /* An op needs the data in the layout of its type. For a sparse one, the CPU spreads it here. */
    char *spread;
    bool has_gaps; /* otherwise `packed` has that layout itself, gaps and all */
} mirror_t;

/* Returns an MPI error code. After any result, mirror_close frees what there is. */
int mirror_open(mirror_t *mirror, const side_t *device, onc_gpu_t *gpu, bool for_op);
void mirror_close(mirror_t *mirror);

/* For a mirror with gaps: the copy of the first `count` elements, in that direction. */
onc_transfer_t mirror_transfer_with_gaps(const mirror_t *mirror, size_t count,
                                         direction_t direction);

/* Copies `count` elements between `packed` and `spread`, if there is one. */
void mirror_convert(const mirror_t *mirror, size_t count, direction_t direction);

#endif
