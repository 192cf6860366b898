#include "compat/pml.h"

#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "opal/runtime/opal_params.h"
#include "opal/util/argv.h"

#if COMPAT_HAS_ACCELERATOR
#include "compat/frameworks.h"

#include "ompi/mca/mtl/base/base.h"
#include "opal/mca/accelerator/base/base.h"
#endif

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

mca_pml_base_module_t compat_lower_pml;

static mca_pml_base_module_t original;
static ompi_datatype_t byte_with_gaps;
static ompi_datatype_t *guarded_byte;

/* UCX_TLS names the transports to use, or after a caret those to leave out. */
static bool ucx_may_copy_device_memory(void)
{
    const char *list = getenv("UCX_TLS");
    if (list == NULL) {
        return true;
    }
    bool excludes = list[0] == '^';
    bool named = false;
    char **names = opal_argv_split(list + excludes, ',');
    for (char **name = names; name != NULL && *name != NULL; name++) {
        named |= strcmp(*name, "all") == 0 || strcmp(*name, "cuda") == 0 ||
                 strcmp(*name, "cuda_copy") == 0;
    }
    opal_argv_free(names);
    return named != excludes;
}

/* Open MPI claims CUDA support whatever UCX was built with, so we look at what UCX has loaded. */
bool compat_ucx_has_cuda(void)
{
    void *module = dlopen("libuct_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (module != NULL) {
        dlclose(module);
    }
    return module != NULL && ucx_may_copy_device_memory();
}

#if COMPAT_HAS_ACCELERATOR

static bool is_ob1_with_accelerator(void)
{
    const char *name = opal_accelerator_base_selected_component.base_version.mca_component_name;
    return compat_pml_is("ob1") && strcmp(name, "cuda") == 0;
}

bool compat_pml_cuts_fetches_short(void)
{
    return is_ob1_with_accelerator() && compat_running_btl("sm") != NULL;
}

static bool network_takes_device_memory(void)
{
    const mca_btl_base_module_t *ofi = compat_running_btl("ofi");
    return ofi != NULL && (ofi->btl_flags & MCA_BTL_FLAGS_ACCELERATOR_GET) != 0;
}

static compat_pml_ability_t ability_without_ucx(void)
{
    if (is_ob1_with_accelerator()) {
        return network_takes_device_memory() ? COMPAT_PML_TAKES_CONTIGUOUS
                                             : COMPAT_PML_COPIES_TO_HOST;
    }
    return compat_pml_is("cm") && ompi_mtl_base_selected_component->accelerator_support
               ? COMPAT_PML_TAKES_CONTIGUOUS
               : COMPAT_PML_TAKES_NONE;
}

#else

bool compat_pml_cuts_fetches_short(void)
{
    return false;
}

static compat_pml_ability_t ability_without_ucx(void)
{
    return OPAL_CUDA_SUPPORT && opal_cuda_support ? COMPAT_PML_TAKES_CONTIGUOUS
                                                  : COMPAT_PML_TAKES_NONE;
}

#endif

compat_pml_ability_t compat_pml_ability(void)
{
    if (compat_pml_is("ucx")) {
        return compat_ucx_has_cuda() ? COMPAT_PML_TAKES_CONTIGUOUS : COMPAT_PML_TAKES_NONE;
    }
    return ability_without_ucx();
}

bool compat_pml_keeps_order(void)
{
    return compat_pml_is("ob1") || compat_pml_is("ucx");
}

/* UCX and libfabric work out their limits for themselves, and by default stay within ours. */
size_t compat_pml_eager_bytes(void)
{
    enum {
        WITHOUT_OB1 = 16 << 10,
        OVER_TCP = 64 << 10
    };
    if (!compat_pml_is("ob1")) {
        return WITHOUT_OB1;
    }
    const size_t *limit = NULL;
    int index =
        mca_base_var_find(NULL, "btl", OMPI_MAJOR_VERSION >= 5 ? "sm" : "vader", "eager_limit");
    mca_base_var_get_value(index, (void *)&limit, NULL, NULL);
    return limit != NULL ? *limit : OVER_TCP;
}

/* From release 6, a communicator may have a buffer of its own. */
#if OMPI_MAJOR_VERSION >= 6
#define BUFFER_OWNER(comm) comm,
#else
#define BUFFER_OWNER(comm)
#endif

void *compat_bsend_reserve(ompi_communicator_t *comm, size_t bytes)
{
    (void)comm;
    return mca_pml_base_bsend_request_alloc_buf(BUFFER_OWNER(comm) bytes);
}

void compat_bsend_release(ompi_communicator_t *comm, void *room)
{
    (void)comm;
    mca_pml_base_bsend_request_free(BUFFER_OWNER(comm) room);
}

static void take_functions(const mca_pml_base_module_t *from)
{
    mca_pml.pml_send = from->pml_send;
    mca_pml.pml_isend = from->pml_isend;
    mca_pml.pml_isend_init = from->pml_isend_init;
    mca_pml.pml_recv = from->pml_recv;
    mca_pml.pml_irecv = from->pml_irecv;
    mca_pml.pml_irecv_init = from->pml_irecv_init;
    mca_pml.pml_mrecv = from->pml_mrecv;
    mca_pml.pml_imrecv = from->pml_imrecv;
    mca_pml.pml_probe = from->pml_probe;
    mca_pml.pml_iprobe = from->pml_iprobe;
    mca_pml.pml_mprobe = from->pml_mprobe;
    mca_pml.pml_improbe = from->pml_improbe;
    mca_pml.pml_start = from->pml_start;
    mca_pml.pml_del_comm = from->pml_del_comm;
}

/* mtl/ofi's own blocking send advances only libfabric, while its receiver may wait for us. */
static int send_with_progress(const void *buffer, size_t count, ompi_datatype_t *type, int peer,
                              int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    ompi_request_t *request = MPI_REQUEST_NULL;
    int error = compat_lower_pml.pml_isend(buffer, count, type, peer, tag, mode, comm, &request);
    return error == OMPI_SUCCESS ? compat_wait_and_free(request, MPI_STATUS_IGNORE) : error;
}

void compat_pml_wrap(const mca_pml_base_module_t *ours)
{
    compat_lower_pml = original = mca_pml;
    if (compat_pml_is("cm")) {
        compat_lower_pml.pml_send = send_with_progress;
    }
    take_functions(ours);
    /* ob1 sends fragments, which it cuts short as it should, into a type that may have gaps. */
    byte_with_gaps = *MPI_BYTE;
    byte_with_gaps.super.flags &= ~OPAL_DATATYPE_FLAG_NO_GAPS;
    guarded_byte = compat_pml_is("ob1") ? &byte_with_gaps : MPI_BYTE;
}

void compat_pml_unwrap(void)
{
    take_functions(&original);
}

static void (*before_waitall)(void);
static ompi_request_wait_all_fn_t original_waitall;

static int waitall(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    before_waitall();
    return original_waitall(count, requests, statuses);
}

void compat_waitall_wrap(void (*first)(void))
{
    before_waitall = first;
    original_waitall = ompi_request_functions.req_wait_all;
    ompi_request_functions.req_wait_all = waitall;
}

void compat_waitall_unwrap(void)
{
    ompi_request_functions.req_wait_all = original_waitall;
}

ompi_datatype_t *compat_pml_guarded_byte(void)
{
    return guarded_byte;
}
