/*
 * The messages of accesses that the target serves. A batch has a header, an entry for each access,
 * the descriptions of their types, and what by_host_read_origin gives for each. Its reply has an
 * int32_t error code for each access, and then all that they fetch.
 */
#ifndef ONC_ONESIDED_WIRE_H
#define ONC_ONESIDED_WIRE_H

#include "onesided/window.h"

enum {
    /*
     * A target has one receive for the heads of all origins. They are short enough to be sent
     * eagerly, so an origin that has left MPI holds up no other.
     */
    HEAD_BYTES = 2 << 10
};

/* Counted from the target's first tag, since windows share their communicator. */
enum {
    TAG_HEAD,
    TAG_REST, /* of a batch that is longer than HEAD_BYTES */
    TAG_REPLY,
    TAG_COUNT
};

static inline int wire_tag(const window_t *window, int target, int tag)
{
    return window->exposures[target].first_tag + tag;
}

enum {
    TYPE_DESCRIBED = -1 /* by the next description, or by the latest if this one has no bytes */
};

typedef struct {
    uint64_t address, count, bytes;
    uint32_t description_bytes;
    int32_t type;  /* the Fortran handle of a predefined one, or TYPE_DESCRIBED */
    int32_t error; /* of reading the origin's buffer; the target only returns it */
    uint16_t kind, op;
} wire_entry_t;

typedef struct {
    uint64_t bytes, reply_bytes;
    uint64_t data_offset;
    uint64_t count;
    wire_entry_t entries[];
} wire_batch_t;

/* Ends the job after an error that would leave the other side waiting for a message. */
_Noreturn void wire_abort(int error);

static inline void wire_require(int error)
{
    if (error != MPI_SUCCESS) {
        wire_abort(error);
    }
}

#endif
