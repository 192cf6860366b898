/* Finds the place in the application that called MPI. */
#include "runtime/observe/recorder.h"

#include "runtime/util/lock.h"

#include <fnmatch.h>
#include <link.h>
#include <search.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

/* One segment of a loaded program or library. */
typedef struct {
    uintptr_t first, last;
    uintptr_t load_bias;
    char *path;
    bool is_mpi;
} elf_segment_t;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_CALL_SITES);
static void *known_segments; /* a tsearch tree, as asking the loader on every call is slow */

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

static int compare_segments(const void *left, const void *right)
{
    const elf_segment_t *a = left, *b = right;
    return (a->first > b->last) - (a->last < b->first);
}

/* For dl_iterate_phdr. `data` is a segment of one address, and becomes the one that holds it. */
static int widen_segment(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    elf_segment_t *segment = data;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[i];
        uintptr_t first = object->dlpi_addr + header->p_vaddr;
        if (header->p_type != PT_LOAD || segment->first - first >= header->p_memsz)
            continue;
        const char *name = object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe";
        *segment = (elf_segment_t){.first = first,
                                   .last = first + header->p_memsz - 1,
                                   .load_bias = object->dlpi_addr,
                                   .path = realpath(name, NULL),
                                   .is_mpi = is_mpi_library(name)};
        return 1;
    }
    return 0;
}

static void remember(const elf_segment_t *segment)
{
    elf_segment_t *kept = malloc(sizeof *kept);
    if (!kept)
        return;
    *kept = *segment;
    elf_segment_t **node = tsearch(kept, &known_segments, compare_segments);
    if (!node || *node != kept)
        free(kept);
}

/* Generated code is in no file: its segment has no path. */
static elf_segment_t segment_of(uintptr_t address)
{
    elf_segment_t segment = {.first = address, .last = address};
    ONC_LOCKED(&lock);
    elf_segment_t **node = tfind(&segment, &known_segments, compare_segments);
    if (node)
        segment = **node;
    else if (dl_iterate_phdr(widen_segment, &segment))
        remember(&segment);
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
