#include "compat/replace.h"

#include "compat/imports.h"

#include <dlfcn.h>
#include <link.h>

static compat_replace_fn keep_copy;

static struct {
    const char *name;
    uintptr_t start;
    size_t bytes;
} functions[] = {{.name = "PMPI_Sendrecv_replace"},
                 {.name = "PMPI_Isendrecv_replace"},
                 {.name = "PMPI_Sendrecv_replace_c"},
                 {.name = "PMPI_Isendrecv_replace_c"}};

void compat_replace_attach(compat_replace_fn hook)
{
    keep_copy = hook;
    for (size_t i = 0; hook != NULL && i < sizeof functions / sizeof *functions; i++) {
        const void *start = compat_find_export(functions[i].name);
        const ElfW(Sym) *symbol = NULL;
        Dl_info unused;
        if (start != NULL && dladdr1(start, &unused, (void **)&symbol, RTLD_DL_SYMENT) != 0 &&
            symbol != NULL) {
            functions[i].start = (uintptr_t)start;
            functions[i].bytes = symbol->st_size;
        }
    }
}

bool compat_replace_packs(const void *caller, opal_convertor_t *convertor,
                          const struct iovec *pieces)
{
    for (size_t i = 0; keep_copy != NULL && i < sizeof functions / sizeof *functions; i++) {
        if ((uintptr_t)caller - functions[i].start < functions[i].bytes) {
            return keep_copy((block_t){(uintptr_t)convertor->pBaseBuf, convertor->count,
                                       (ompi_datatype_t *)convertor->pDesc},
                             pieces->iov_base);
        }
    }
    return false;
}
