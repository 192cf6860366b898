/*
 * The messages of accesses that the target serves. A batch has a header, an entry for each access,
 * the descriptions of their types, and what by_host_read_origin gives for each. Its reply has an
 * int32_t error code for each access, and then all that they fetch. With an offer of scratch, the
 * data is in neither; see by_scratch.h.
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

/* Where the origin has the data of its Puts, and wants that of its Gets. Each lies end to end. */
typedef struct {
    uint64_t bytes; /* of both; 0 if there is no such offer */
    uint64_t sent, fetched;
    int export;
    segment_name_t segment;
} wire_scratch_t;

/* In place of each error code, from a target that has done nothing. */
enum {
    SCRATCH_DECLINED = INT32_MIN,
    SCRATCH_PUT_OFF /* only because its GPU was busy */
};

typedef struct {
    uint64_t bytes, reply_bytes;
    uint64_t data_offset;
    uint64_t count;
    wire_scratch_t scratch;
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
