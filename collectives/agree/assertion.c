#include "collectives/agree/assertion.h"

#include "compat/coll.h"

#include <string.h>

/* Only programs without threads have any, and there the background thread stays within a node. */
static LIST_HEAD(, assertion) shared;

static bool is_on_device(const char *kind)
{
    return strcmp(kind, "cuda:device") == 0 || strcmp(kind, "cuda:managed") == 0;
}

bool assertion_is_made(ompi_communicator_t *comm)
{
    char kinds[MPI_MAX_INFO_VAL + 1];
    char *rest = NULL;
    if (opal_using_threads() || !compat_comm_hint(comm, "mpi_assert_memory_alloc_kinds", kinds)) {
        return false;
    }
    const char *kind = strtok_r(kinds, ", ", &rest);
    bool has_any = kind != NULL;
    while (kind != NULL && is_on_device(kind)) {
        kind = strtok_r(NULL, ", ", &rest);
    }
    return has_any && kind == NULL;
}

void assertion_share(assertion_t *assertion, uint64_t flags, uint64_t leaders)
{
    assertion_end(assertion);
    *assertion = (assertion_t){.is_shared = true, .flags = flags, .leaders = leaders};
    LIST_INSERT_HEAD(&shared, assertion, link);
}

void assertion_end(assertion_t *assertion)
{
    if (assertion->is_shared) {
        LIST_REMOVE(assertion, link);
        assertion->is_shared = false;
    }
}

bool assertion_relies_on(uint64_t leaders)
{
    const assertion_t *assertion = LIST_FIRST(&shared);
    while (assertion != NULL && assertion->leaders != leaders) {
        assertion = LIST_NEXT(assertion, link);
    }
    return assertion != NULL;
}
