/* Puts our functions in front of the selected PML's. docs/compat.md lists what this touches. */
#ifndef ONC_COMPAT_PML_H
#define ONC_COMPAT_PML_H

#include "compat/version.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/request/request.h"

#include <string.h>

/* Which device buffers the PML can be given. */
typedef enum {
    COMPAT_PML_TAKES_NONE,
    COMPAT_PML_COPIES_TO_HOST,   /* all, but it makes a blocking copy for each fragment */
    COMPAT_PML_TAKES_CONTIGUOUS, /* others go block by block, if at all */
    COMPAT_PML_TAKES_ALL
} compat_pml_ability_t;

/* The same on all ranks of a communicator, and on no other that exists at the same time. */
typedef struct {
    uint64_t base, sub;
} compat_comm_id_t;

/* The PML's own functions, while ours are in front of them. */
extern mca_pml_base_module_t compat_lower_pml;

static inline bool compat_pml_is(const char *name)
{
    return strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, name) == 0;
}

static inline compat_comm_id_t compat_comm_id(const ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION >= 5
    return (compat_comm_id_t){comm->c_contextid.cid_base, comm->c_contextid.cid_sub.u64};
#else
    return (compat_comm_id_t){.sub = comm->c_contextid};
#endif
}

/* Tags from the far end of the negative ones, which neither Open MPI nor compat/coll.c takes. */
static inline int compat_resend_tag(unsigned index)
{
    return (int)index + 1 - mca_pml.pml_max_tag;
}

/* Messages with such a tag have ended when the collective that made them returns. */
static inline bool compat_is_tag_of_blocking_collective(int tag)
{
    return tag <= MCA_COLL_BASE_TAG_ALLGATHER && tag >= MCA_COLL_BASE_TAG_SCATTERV;
}

/* Waits for a blocking call's request, and frees it. */
static inline int compat_wait_and_free(ompi_request_t *request, ompi_status_public_t *status)
{
    int error = ompi_request_wait(&request, status);
    if (request != MPI_REQUEST_NULL) { /* waiting keeps one that has failed */
        ompi_request_free(&request);
    }
    return error;
}

compat_pml_ability_t compat_pml_ability(void);

/* Whether, with our accelerator, a fetch within the node stops at the end of its receive; see
 * single_copy.c. */
bool compat_pml_cuts_fetches_short(void);

/*
 * Whether the PML is known to match receives in the order of their posts, and to complete one that
 * gets an empty message as it matches it.
 */
bool compat_pml_keeps_order(void);

/* The longest message within a node that the PML may complete before its receive is posted. */
size_t compat_pml_eager_bytes(void);

/* Room in the buffer that the program has attached, which cannot be detached meanwhile. Or NULL. */
void *compat_bsend_reserve(ompi_communicator_t *comm, size_t bytes);
void compat_bsend_release(ompi_communicator_t *comm, void *room);

/* Whether UCX can copy device memory. Ask only once a component has started UCX. */
bool compat_ucx_has_cuda(void);

/* Takes the functions that send, receive, probe, start and delete a communicator from `ours`. */
void compat_pml_wrap(const mca_pml_base_module_t *ours);
void compat_pml_unwrap(void);

/* Has each MPI_Waitall call that function first. */
void compat_waitall_wrap(void (*first)(void));
void compat_waitall_unwrap(void);

/*
 * A type of one byte, with which a message that is too long for its receive is cut short and
 * reported. With MPI_BYTE, pml/ob1 would fetch all of a long one, and overlook a short one from the
 * same rank. It has no effect on a count of 1.
 */
ompi_datatype_t *compat_pml_guarded_byte(void);

#endif
