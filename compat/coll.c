#include "compat/coll.h"

#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/pml.h"

#include <stdio.h>
#include <string.h>

#if OMPI_MAJOR_VERSION >= 6

/* coll/accelerator's module, whose header is not installed. It keeps the slots that it took. */
typedef struct {
    mca_coll_base_module_t super;
    mca_coll_base_comm_coll_t below;
} stock_module_t;

/* It would only look at the pointers again, and copy to the host what can go as device messages. */
void compat_coll_lower_table(ompi_communicator_t *comm, mca_coll_base_comm_coll_t *lower)
{
    *lower = *comm->c_coll;
    const stock_module_t *stock = (stock_module_t *)compat_coll_find(comm, "accelerator");
    if (stock == NULL || stock->super.super.obj_class->cls_sizeof != sizeof *stock) {
        return;
    }
#define SKIP(name)                                                                                 \
    if (lower->coll_##name##_module == &stock->super) {                                            \
        lower->coll_##name = stock->below.coll_##name;                                             \
        lower->coll_##name##_module = stock->below.coll_##name##_module;                           \
    }
    SKIP(allgather)
    SKIP(allreduce)
    SKIP(alltoall)
    SKIP(bcast)
    SKIP(exscan)
    SKIP(reduce)
    SKIP(reduce_local)
    SKIP(reduce_scatter)
    SKIP(reduce_scatter_block)
    SKIP(scan)
#undef SKIP
}

#else

/* Stock coll/cuda would only look at the pointers again, and it fails on those that are NULL. */
void compat_coll_lower_table(ompi_communicator_t *comm, mca_coll_base_comm_coll_t *lower)
{
    *lower = *comm->c_coll;
    mca_coll_base_avail_coll_t *entry = NULL;
    OPAL_LIST_FOREACH(entry, comm->c_coll->module_list, mca_coll_base_avail_coll_t)
    {
#define PREFER(name)                                                                               \
    if (entry->ac_module->coll_##name != NULL) {                                                   \
        lower->coll_##name = entry->ac_module->coll_##name;                                        \
        lower->coll_##name##_module = entry->ac_module;                                            \
    }
        if (strcmp(entry->ac_component_name, "cuda") != 0) {
            PREFER(allreduce)
            PREFER(reduce)
            PREFER(reduce_scatter_block)
            PREFER(scan)
            PREFER(exscan)
            PREFER(reduce_local)
        }
#undef PREFER
    }
}

#endif

mca_coll_base_module_t *compat_coll_find(ompi_communicator_t *comm, const char *component)
{
    mca_coll_base_avail_coll_t *entry = NULL;
    OPAL_LIST_FOREACH(entry, comm->c_coll->module_list, mca_coll_base_avail_coll_t)
    {
        if (strcmp(entry->ac_component_name, component) == 0) {
            return entry->ac_module;
        }
    }
    return NULL;
}

mca_coll_base_module_t *compat_coll_below_han(ompi_communicator_t *comm,
                                              const mca_coll_base_module_t *module, size_t offset)
{
    mca_coll_base_module_t *below = NULL;
    mca_coll_base_avail_coll_t *entry = NULL;
    OPAL_LIST_FOREACH(entry, comm->c_coll->module_list, mca_coll_base_avail_coll_t)
    {
        if (entry->ac_module == module) {
            return strcmp(entry->ac_component_name, "han") == 0 ? below : NULL;
        }
        void (*function)(void) = NULL;
        memcpy(&function, (char *)entry->ac_module + offset, sizeof function);
        below = function != NULL ? entry->ac_module : below;
    }
    return NULL;
}

/*
 * libnbc counts down through the first half of the negative tags, and takes no others. So single
 * ints get the far end of that half. The rest get the second half, after the neighbourhood calls.
 */
int compat_spare_tag(compat_tag_range_t range, unsigned index)
{
    enum {
        MARGIN = 2048
    };
    int half = mca_pml.pml_max_tag / 2;
    int length = half / 8 * 2;
    int offset = MARGIN + (int)(index % (unsigned)length);
    if (range == COMPAT_TAGS_OF_SINGLE_INTS) {
        return offset - half;
    }
    return -half - offset - (range == COMPAT_TAGS_OF_CALLS ? length : 0);
}

int compat_nbc_swap_tag(ompi_communicator_t *comm, int tag)
{
    int next = comm->c_nbc_tag;
    comm->c_nbc_tag = tag;
    return next;
}

static bool has_message(ompi_communicator_t *comm, int tag)
{
    int found = 0;
    MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, tag, comm, &found, MPI_STATUS_IGNORE));
    return found != 0;
}

bool compat_blocking_move_has_begun(ompi_communicator_t *comm)
{
    static const int tags[] = {MCA_COLL_BASE_TAG_BCAST,     MCA_COLL_BASE_TAG_SCATTER,
                               MCA_COLL_BASE_TAG_GATHER,    MCA_COLL_BASE_TAG_GATHERV,
                               MCA_COLL_BASE_TAG_ALLGATHER, MCA_COLL_BASE_TAG_ALLGATHERV,
                               MCA_COLL_BASE_TAG_ALLTOALL};
    bool begun = false;
    for (size_t i = 0; !begun && i < sizeof tags / sizeof *tags; i++) {
        begun = has_message(comm, tags[i]);
    }
    return begun;
}

bool compat_nbc_has_begun(ompi_communicator_t *comm, int tag)
{
    return tag != 0 && has_message(comm, tag);
}

void compat_retire_communicator_id(ompi_communicator_t *comm)
{
    if (!OMPI_COMM_IS_INTRINSIC(comm)) {
        OBJ_RETAIN(comm);
    }
}

bool compat_comm_hint(ompi_communicator_t *comm, const char *key, char text[MPI_MAX_INFO_VAL + 1])
{
    int found = 0;
    if (comm->super.s_info == NULL) {
        return false;
    }
#if OMPI_MAJOR_VERSION >= 5
    opal_cstring_t *value = NULL;
    opal_info_get(comm->super.s_info, key, &value, &found);
    if (found != 0) {
        (void)snprintf(text, MPI_MAX_INFO_VAL + 1, "%s", value->string);
        OBJ_RELEASE(value);
    }
#else
    opal_info_get(comm->super.s_info, key, MPI_MAX_INFO_VAL, text, &found);
#endif
    return found != 0;
}
