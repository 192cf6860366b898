/*
 * What the collectives plug-in reads and changes in Open MPI's communicators; see
 * docs/compat.md.
 */
#ifndef ONC_COMPAT_COLL_H
#define ONC_COMPAT_COLL_H

#include "compat/lifetime.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"

/*
 * Before release 6, each slot counts as a reference to its module, though never the last: the
 * communicator's list of modules holds one too.
 */
static inline void compat_coll_hand_over(mca_coll_base_module_t **slot,
                                         mca_coll_base_module_t *module)
{
    if (OMPI_MAJOR_VERSION < 6) {
        *(int32_t *)&(*slot)->super.obj_reference_count -= 1;
        *(int32_t *)&module->super.obj_reference_count += 1;
    }
    *slot = module;
}

/*
 * Puts a function of `module` into a slot that a lower module fills. Open MPI 5 would copy it from
 * the module, but slowly enough to show in MPI_Comm_dup.
 */
#define COMPAT_COLL_INSTALL(table, slot, function, module)                                         \
    if ((table)->coll_##slot##_module != NULL) {                                                   \
        compat_coll_hand_over(&(table)->coll_##slot##_module, module);                             \
        (table)->coll_##slot = (function);                                                         \
    }

/* The table of the modules below ours, while ours is being enabled. It leaves out the stock module
 * for device buffers. */
void compat_coll_lower_table(ompi_communicator_t *comm, mca_coll_base_comm_coll_t *lower);

/* NULL if the communicator has no module of that component below ours. */
mca_coll_base_module_t *compat_coll_find(ompi_communicator_t *comm, const char *component);

/*
 * When coll/han cannot do a collective, it takes itself out of the communicator's table and calls
 * the table again. In 4.1 that leads back through us to han without end, unless we do the same in
 * our table of lower modules.
 */
#define COMPAT_COLL_DROP_HAN(comm, lower, slot)                                                    \
    do {                                                                                           \
        mca_coll_base_module_t *below = compat_coll_below_han(                                     \
            comm, (lower)->coll_##slot##_module, offsetof(mca_coll_base_module_t, coll_##slot));   \
        if (below != NULL) {                                                                       \
            (lower)->coll_##slot = below->coll_##slot;                                             \
            (lower)->coll_##slot##_module = below;                                                 \
        }                                                                                          \
    } while (0)

/* If `module` is han's: the highest module below it that has a function at that offset. */
mca_coll_base_module_t *compat_coll_below_han(ompi_communicator_t *comm,
                                              const mca_coll_base_module_t *module, size_t offset);

/*
 * A tag of our own: the `index`th of one of three ranges, each of which wraps around. They lie far
 * from what Open MPI's collectives use, and within the bits that the PML keeps of a tag.
 */
typedef enum {
    COMPAT_TAGS_OF_SINGLE_INTS,
    COMPAT_TAGS_OF_CHANNELS,
    COMPAT_TAGS_OF_CALLS
} compat_tag_range_t;

int compat_spare_tag(compat_tag_range_t range, unsigned index);

/*
 * coll/libnbc matches requests by a tag that it counts down on the communicator. This sets the tag
 * that it takes next, and returns the one that it would have taken.
 */
int compat_nbc_swap_tag(ompi_communicator_t *comm, int tag);

/* Whether a message has come from a rank that is in one of Open MPI's own collectives. */
bool compat_blocking_move_has_begun(ompi_communicator_t *comm);
bool compat_nbc_has_begun(ompi_communicator_t *comm, int tag);

/*
 * Keeps the communicator's id from being used again. pml/ob1 would hand a late message for this
 * communicator to the next one with that id, which would then hang.
 */
void compat_retire_communicator_id(ompi_communicator_t *comm);

static inline bool compat_errors_end_job(const ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION >= 5
    if (comm->error_handler == MPI_ERRORS_ABORT) {
        return true;
    }
#endif
    return comm->error_handler == MPI_ERRORS_ARE_FATAL;
}

/* Reads one of the communicator's hints, without copying them all. False if it is not set. */
bool compat_comm_hint(ompi_communicator_t *comm, const char *key, char text[MPI_MAX_INFO_VAL + 1]);

#endif
