#include "compat/imports.h"

#include "runtime/util/help.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_LIBRARIES = 6
};

typedef struct {
    struct dl_phdr_info found[MOST_LIBRARIES];
    int count;
} libraries_t;

static int add_library(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    libraries_t *libraries = data;
    const char *file = basename(object->dlpi_name);
    if (strncmp(file, "libmpi.so", strlen("libmpi.so")) == 0 ||
        strncmp(file, "libopen_mpi.so", strlen("libopen_mpi.so")) == 0 ||
        strcmp(file, "mca_pml_ob1.so") == 0 || strcmp(file, "mca_osc_ucx.so") == 0) {
        libraries->found[libraries->count++] = *object;
    }
    return libraries->count == MOST_LIBRARIES;
}

static libraries_t find_libraries(void)
{
    libraries_t libraries = {.count = 0};
    dl_iterate_phdr(add_library, &libraries);
    return libraries;
}

static const ElfW(Phdr) * find_header(const struct dl_phdr_info *library, uint32_t type)
{
    for (int i = 0; i < library->dlpi_phnum; i++) {
        if (library->dlpi_phdr[i].p_type == type) {
            return &library->dlpi_phdr[i];
        }
    }
    return NULL;
}

/* 0 if there is none. The loader has made the addresses among them absolute. */
static uintptr_t dynamic_entry(const struct dl_phdr_info *library, int64_t tag)
{
    const ElfW(Phdr) *header = find_header(library, PT_DYNAMIC);
    const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(library->dlpi_addr + header->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
        entry++;
    }
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader makes the whole pages of one segment read-only once it has filled them. */
static bool store(const struct dl_phdr_info *library, uintptr_t slot, void *target)
{
    uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t page = slot & -page_bytes;
    const ElfW(Phdr) *header = find_header(library, PT_GNU_RELRO);
    uintptr_t start = header != NULL ? library->dlpi_addr + header->p_vaddr : 0;
    bool locked = header != NULL && page >= (start & -page_bytes) &&
                  page + page_bytes <= start + header->p_memsz;
    if (locked && mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    *(void **)slot = target;
    if (locked) {
        mprotect((void *)page, page_bytes, PROT_READ);
    }
    return true;
}

typedef struct {
    int slots;
    int error; /* an errno */
} outcome_t;

static void redirect_in(const struct dl_phdr_info *library, int64_t table, int64_t table_bytes,
                        const char *name, void *target, outcome_t *outcome)
{
    const ElfW(Sym) *symbols = (const ElfW(Sym) *)dynamic_entry(library, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(library, DT_STRTAB);
    const ElfW(Rela) *relocations = (const ElfW(Rela) *)dynamic_entry(library, table);
    size_t count = dynamic_entry(library, table_bytes) / sizeof *relocations;
    if (symbols == NULL || names == NULL || (uintptr_t)relocations <= library->dlpi_addr) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        size_t symbol = ELF64_R_SYM(relocations[i].r_info);
        if (symbol != 0 && strcmp(names + symbols[symbol].st_name, name) == 0) {
            outcome->slots++;
            if (target != NULL &&
                !store(library, library->dlpi_addr + relocations[i].r_offset, target)) {
                outcome->error = errno;
            }
        }
    }
}

/* With no target it only counts. */
static outcome_t redirect(const char *name, void *target)
{
    outcome_t outcome = {0};
    libraries_t libraries = find_libraries();
    for (int i = 0; i < libraries.count; i++) {
        redirect_in(&libraries.found[i], DT_JMPREL, DT_PLTRELSZ, name, target, &outcome);
        redirect_in(&libraries.found[i], DT_RELA, DT_RELASZ, name, target, &outcome);
    }
    return outcome;
}

bool compat_redirect_import(const char *name, void *target, const char *loss)
{
    outcome_t outcome = redirect(name, target);
    bool redirected = outcome.slots > 0 && outcome.error == 0;
    if (!redirected && onc_speaks_for_job()) {
        onc_help(onc_runtime_topics(), "no redirect", name, onc_hostname(),
                 outcome.slots > 0 ? strerror(outcome.error)
                                   : "the call was bound when Open MPI was linked",
                 loss);
    }
    return redirected;
}

bool compat_can_redirect(const char *name)
{
    return redirect(name, NULL).slots > 0;
}

void compat_restore_import(const char *name, void *original)
{
    redirect(name, original);
}

void *compat_find_export(const char *name)
{
    libraries_t libraries = find_libraries();
    void *symbol = NULL;
    for (int i = 0; symbol == NULL && i < libraries.count; i++) {
        void *handle = dlopen(libraries.found[i].dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
        if (handle != NULL) {
            symbol = dlsym(handle, name);
            dlclose(handle);
        }
    }
    return symbol;
}
