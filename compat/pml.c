#include "compat/pml.h"

#include "opal/runtime/opal_params.h"
#include "opal/util/argv.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

mca_pml_base_module_t compat_lower_pml;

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

compat_pml_ability_t compat_pml_ability(void)
{
    if (compat_pml_is("ucx")) {
        return compat_ucx_has_cuda() ? COMPAT_PML_TAKES_CONTIGUOUS : COMPAT_PML_TAKES_NONE;
    }
    if (COMPAT_HAS_ACCELERATOR && compat_pml_is("ob1")) {
        return COMPAT_PML_KEEPS_ORDER;
    }
    return COMPAT_HAS_ACCELERATOR || (OPAL_CUDA_SUPPORT && opal_cuda_support)
               ? COMPAT_PML_TAKES_ALL
               : COMPAT_PML_TAKES_NONE;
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
}

void compat_pml_wrap(const mca_pml_base_module_t *ours)
{
    compat_lower_pml = mca_pml;
    take_functions(ours);
    /* ob1 sends fragments, which it cuts short as it should, into a type that may have gaps. */
    byte_with_gaps = *MPI_BYTE;
    byte_with_gaps.super.flags &= ~OPAL_DATATYPE_FLAG_NO_GAPS;
    guarded_byte = compat_pml_is("ob1") ? &byte_with_gaps : MPI_BYTE;
}

void compat_pml_unwrap(void)
{
    take_functions(&compat_lower_pml);
}

ompi_datatype_t *compat_pml_guarded_byte(void)
{
    return guarded_byte;
}
