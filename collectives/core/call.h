/* One MPI call, whatever its collective and form. */
#ifndef ONC_CORE_CALL_H
#define ONC_CORE_CALL_H

#include "collectives/core/pattern.h"
#include "collectives/core/side.h"

#include "ompi/communicator/communicator.h"
#include "ompi/op/op.h"

typedef struct call call_t;

/* Runs a call on host buffers in the coll modules below ours. */
typedef int (*lower_fn)(const call_t *call, ompi_request_t **request);

struct call {
    /* The caller's arguments. Bcast has its one buffer on both sides. */
    kind_t kind;
    form_t form;
    side_t send, receive;
    size_t result_count;      /* of Reduce_scatter_block; this rank's, of Reduce_scatter */
    const int *result_counts; /* of Reduce_scatter */
    ompi_op_t *op;
    int root;
    ompi_communicator_t *comm;
    lower_fn lower;
    const void *lower_modules;
    int reserved_tag; /* for a persistent request in the modules below */

    /* What call_describe adds, besides the sides' numbers of blocks. */
    bool in_place;
    size_t result_start; /* elements of a scattered result that go to lower ranks */
    size_t common_bytes; /* a size that all ranks of an intracommunicator find alike, or 0 */
};

void call_describe(call_t *call);

/* What this rank contributes and what it gets, with MPI_IN_PLACE resolved. */
side_t call_input(const call_t *call);
side_t call_output(const call_t *call);

int call_lower(const call_t *call, ompi_request_t **request);

/* Whether this thread is inside call_lower, as when a module builds one collective from others. */
bool call_is_nested(void);

/* Makes a call outlive its arguments: retains its objects, and copies its arrays into `*arrays`. */
bool call_retain(call_t *call, void **arrays);
void call_release(call_t *call, void *arrays);

#endif
