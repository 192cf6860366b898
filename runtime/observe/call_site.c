/* Finds the place in the application that called MPI. */
#include "runtime/observe/recorder.h"

#include "runtime/util/lock.h"

#include <fnmatch.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

/* One segment of a loaded program or library. */
typedef struct elf_segment {
    struct elf_segment *next;
    uintptr_t start, bytes;
    uintptr_t load_bias;
    char *path;
    bool is_mpi;
} elf_segment_t;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_CALL_SITES);
static elf_segment_t *known_segments; /* the few that calls come through; the loader is slow */

static bool is_mpi_library(const char *path)
{
    static const char *const patterns[] = {
        "libmpi.so*",
        "libmpi_mpifh.so*",
        "libmpi_usempi*.so*",
        "libmpi_cxx.so*",
        "libmpi_java.so*",
        "libopen-pal.so*",
        "libopen-rte.so*",
        "liboshmem.so*",
        "mca_*_*.so",
        "libmca_common_*",
        "libompi_nccl_runtime.so*",
        "libompi_nccl_messages.so*",
    };
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        if (fnmatch(patterns[i], basename(path), 0) == 0)
            return true;
    }
    return false;
}

/* For dl_iterate_phdr. `data` has an address in `start`, and becomes the segment that holds it. */
static int find_segment(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    elf_segment_t *segment = data;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + header->p_vaddr;
        if (header->p_type != PT_LOAD || segment->start - start >= header->p_memsz)
            continue;
        const char *name = object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe";
        *segment = (elf_segment_t){.start = start,
                                   .bytes = header->p_memsz,
                                   .load_bias = object->dlpi_addr,
                                   .path = realpath(name, NULL),
                                   .is_mpi = is_mpi_library(name)};
        return 1;
    }
    return 0;
}

/* Generated code is in no file: its segment has no path. */
static elf_segment_t segment_of(uintptr_t address)
{
    ONC_LOCKED(&lock);
    for (const elf_segment_t *known = known_segments; known; known = known->next) {
        if (address - known->start < known->bytes)
            return *known;
    }
    elf_segment_t segment = {.start = address};
    elf_segment_t *kept = dl_iterate_phdr(find_segment, &segment) ? malloc(sizeof *kept) : NULL;
    if (kept) {
        segment.next = known_segments;
        *kept = segment;
        known_segments = kept;
    }
    return segment;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *site)
{
    /* The return address may already belong to the next line. */
    uintptr_t address = _Unwind_GetIP(frame) - 1;
    elf_segment_t segment = segment_of(address);
    if (segment.is_mpi)
        return _URC_NO_REASON;
    if (segment.path)
        *(call_site_t *)site = (call_site_t){segment.path, address - segment.load_bias};
    return _URC_END_OF_STACK;
}

call_site_t call_site_find(void)
{
    call_site_t site = {.object = ""};
    _Unwind_Backtrace(visit_frame, &site);
    return site;
}
