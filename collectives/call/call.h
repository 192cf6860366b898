/* One MPI call, whatever its collective and form. */
#ifndef ONC_CALL_CALL_H
#define ONC_CALL_CALL_H

#include "collectives/call/pattern.h"
#include "collectives/call/side.h"
#include "runtime/kernels/reductions.h"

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
    size_t result_count;     /* of Reduce_scatter_block; this rank's, of Reduce_scatter */
    numbers_t result_counts; /* of Reduce_scatter */
    ompi_op_t *op;
    int root;
    ompi_communicator_t *comm;
    lower_fn lower;
    void *lower_modules;
    int reserved_tag; /* for coll/libnbc, if it may get the call late; else 0 */
    bool to_libnbc;   /* whatever other modules are below ours */
    bool keeps_order; /* must reach the modules below after all earlier calls, and before later */
    bool lower_sends_messages; /* through the PML, and so takes whatever memory that takes */
    bool within_intercomm;     /* on the communicator that Open MPI keeps for one side of that */
    bool within_window;        /* all ranks make it as a part of making a window */
    bool neighbors_agree;      /* all ranks make this call, and could be on one GPU */
    bool widens;               /* it reduces bfloat16, which the host does as 32-bit totals */

    /* What call_describe adds, besides the sides' numbers of blocks. */
    bool in_place;
    size_t result_start; /* elements of a scattered result that go to lower ranks */
    size_t common_bytes; /* a size that all ranks of an intracommunicator find alike, or 0 */
};

void call_describe(call_t *call);

/* MPI_Comm_idup picks an id by such calls, which the progress engine makes amid the user's own. */
static inline bool call_is_single_int(const call_t *call)
{
    if (call->form != FORM_NONBLOCKING || call->common_bytes != sizeof(int)) {
        return false;
    }
    bool reduces = call->kind == KIND_ALLREDUCE || call->kind == KIND_REDUCE;
    return (call->kind == KIND_BCAST && call->within_intercomm) ||
           (reduces && call->send.type == MPI_INT && (call->op == MPI_MAX || call->op == MPI_MIN));
}

/*
 * Whether no rank has any data. Open MPI's bindings drop such a call where the count is 0, but not
 * where the type is empty, so it may reach us on some ranks only.
 */
static inline bool call_is_empty(const call_t *call)
{
    const pattern_t *pattern = &patterns[call->kind];
    return call->common_bytes == 0 && !pattern->uneven && !OMPI_COMM_IS_INTER(call->comm);
}

/* What this rank contributes and what it gets, with MPI_IN_PLACE resolved. */
side_t call_input(const call_t *call);
side_t call_output(const call_t *call);

/* At most `count` elements from `first`, of a reduction whose result is not scattered. */
call_t call_part(const call_t *call, size_t first, size_t count);

/* The kernel for a call that reduces. Returns REASON_NONE, or why there is none. */
reason_t call_reduction(const call_t *call, reduction_t *reduction);

const char *call_communicator_name(const call_t *call);

int call_lower(const call_t *call, ompi_request_t **request);

/* Whether this thread is inside call_lower, as when a module builds one collective from others. */
bool call_is_nested(void);

/* Makes a call outlive its arguments: retains its objects, and copies its arrays into `*arrays`. */
bool call_retain(call_t *call, void **arrays);
void call_release(call_t *call, void *arrays);

#endif
