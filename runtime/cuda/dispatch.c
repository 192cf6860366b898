#include "runtime/cuda/dispatch.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    /* The wrappers of drivers 535 to 595 reach the table within half as many bytes. */
    LONGEST_PREAMBLE = 128
};

typedef struct {
    uintptr_t function, slot;
    bool is_writable;
} candidate_t;

static bool has_segment_at(const struct dl_phdr_info *library, uintptr_t address, uint32_t type,
                           uint32_t flags)
{
    for (const ElfW(Phdr) *part = library->dlpi_phdr;
         part < library->dlpi_phdr + library->dlpi_phnum; part++) {
        if (part->p_type == type && (part->p_flags & flags) == flags &&
            address - library->dlpi_addr - part->p_vaddr < part->p_memsz) {
            return true;
        }
    }
    return false;
}

static int check_library(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    candidate_t *candidate = data;
    candidate->is_writable = has_segment_at(library, candidate->function, PT_LOAD, PF_X) &&
                             has_segment_at(library, candidate->slot, PT_LOAD, PF_W) &&
                             !has_segment_at(library, candidate->slot, PT_GNU_RELRO, 0);
    return candidate->is_writable;
}

/* It must be a variable of the function's own library, and point into some library. */
static bool is_slot(const void *function, uintptr_t slot)
{
    candidate_t candidate = {(uintptr_t)function, slot, false};
    Dl_info unused;
    return slot != 0 && slot % sizeof(void *) == 0 &&
           dl_iterate_phdr(check_library, &candidate) != 0 && dladdr(*(void **)slot, &unused) != 0;
}

#if defined(__x86_64__)

/* "call *offset(%rip)" or "jmp *offset(%rip)". */
static uintptr_t slot_used_at(const unsigned char *code, size_t bytes)
{
    int32_t offset = 0;
    const size_t length = 2 + sizeof offset;
    if (bytes < length || code[0] != 0xff || (code[1] != 0x15 && code[1] != 0x25)) {
        return 0;
    }
    memcpy(&offset, code + 2, sizeof offset);
    return (uintptr_t)code + length + (uintptr_t)(intptr_t)offset;
}

#elif defined(__aarch64__)

/* "adrp xN, page", and soon after it "ldr xM, [xN, offset]". */
static uintptr_t slot_used_at(const unsigned char *code, size_t bytes)
{
    enum {
        NEARBY = 8
    };
    const uint32_t *words = (const uint32_t *)code;
    size_t count = bytes / sizeof *words;
    if ((uintptr_t)code % sizeof *words != 0 || count == 0 ||
        (words[0] & 0x9f000000) != 0x90000000) {
        return 0;
    }
    uint32_t pages = (words[0] >> 5 & 0x7ffff) << 2 | (words[0] >> 29 & 3);
    intptr_t signed_pages = (intptr_t)(pages ^ 0x100000) - 0x100000;
    uintptr_t page = ((uintptr_t)code & ~(uintptr_t)0xfff) + (uintptr_t)(signed_pages * 0x1000);
    for (size_t i = 1; i < count && i < NEARBY; i++) {
        bool uses_page = (words[i] >> 5 & 31) == (words[0] & 31);
        if (uses_page && (words[i] & 0xffc00000) == 0xf9400000) {
            return page + (words[i] >> 10 & 0xfff) * sizeof(void *);
        }
        /* The register now holds something else, such as the word that a wrapper tests first. */
        if ((words[i] & 31) == (words[0] & 31)) {
            break;
        }
    }
    return 0;
}

#else

static uintptr_t slot_used_at(const unsigned char *code, size_t bytes)
{
    (void)code, (void)bytes;
    return 0;
}

#endif

void **onc_dispatch_slot(const void *function)
{
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    if (dladdr1(function, &place, (void **)&symbol, RTLD_DL_SYMENT) == 0 || symbol == NULL ||
        place.dli_saddr != function) {
        return NULL;
    }
    for (size_t at = 0; at < symbol->st_size && at < LONGEST_PREAMBLE; at++) {
        uintptr_t slot = slot_used_at((const unsigned char *)function + at, symbol->st_size - at);
        if (is_slot(function, slot)) {
            return (void **)slot;
        }
    }
    return NULL;
}
