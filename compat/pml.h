/* Puts our functions in front of the selected PML's. docs/compat.md lists what this touches. */
#ifndef ONC_COMPAT_PML_H
#define ONC_COMPAT_PML_H

#include "compat/version.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/request/request.h"

#include <string.h>

/* Which device buffers the PML can be given. */
typedef enum {
    COMPAT_PML_TAKES_NONE,
    COMPAT_PML_TAKES_CONTIGUOUS, /* of predefined types; others go block by block, if at all */
    COMPAT_PML_TAKES_ALL,
    COMPAT_PML_KEEPS_ORDER /* takes all, and waits for the default stream through our accelerator */
} compat_pml_ability_t;

/* The PML's own functions, while ours are in front of them. */
extern mca_pml_base_module_t compat_lower_pml;

static inline bool compat_pml_is(const char *name)
{
    return strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, name) == 0;
}

compat_pml_ability_t compat_pml_ability(void);

/* Whether UCX can copy device memory. Ask only once a component has started UCX. */
bool compat_ucx_has_cuda(void);

/* Takes the functions that send, receive, probe and start from `ours`. */
void compat_pml_wrap(const mca_pml_base_module_t *ours);
void compat_pml_unwrap(void);

/*
 * A type of one byte, with which a message that is too long for its receive is cut short and
 * reported. With MPI_BYTE, pml/ob1 would fetch all of a long one, and overlook a short one from the
 * same rank. It has no effect on a count of 1.
 */
ompi_datatype_t *compat_pml_guarded_byte(void);

#endif
