/*
 * CUDA could get the address of memory that has been unmapped. So we remember only what never is,
 * and what is pinned, whose end our hooks report.
 */
#include "runtime/cuda/host_memory.h"

#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    /* glibc reserves this much, so aligned, for each heap of the arenas that threads use. */
    ARENA_HEAP_BYTES = 64 << 20,
    LONGEST_HEAP_HEADER = 64,
    HEAP_CACHE_ENTRIES = 509,
    IS_ARENA = 1,
    SMALLEST_PAGE = 4096,
    PINNED_CACHE_ENTRIES = 509
};

/* A frame this far below its thread's stack top is on some other stack, such as a coroutine's. */
static const uintptr_t max_stack_depth = (uintptr_t)8 << 20;

static uintptr_t heap_start = UINTPTR_MAX;
static onc_host_range_t static_data; /* of the program itself */

/* Each word has an address at which a heap could start, plus IS_ARENA if an arena's first does. */
static _Atomic uintptr_t heap_cache[HEAP_CACHE_ENTRIES];

/* Each word has the last address of a page. */
static _Atomic uintptr_t pinned_cache[PINNED_CACHE_ENTRIES];

static _Thread_local struct {
    uintptr_t stack_top;
    onc_host_buffers_t buffers;
} thread;

/* The program is the first object listed. */
static int find_static_data(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const ElfW(Phdr) *part = program->dlpi_phdr;
         part < program->dlpi_phdr + program->dlpi_phnum; part++) {
        if (part->p_type == PT_LOAD && (part->p_flags & PF_W) != 0 &&
            part->p_memsz > static_data.bytes) {
            static_data = (onc_host_range_t){program->dlpi_addr + part->p_vaddr, part->p_memsz};
        }
    }
    return 1;
}

__attribute__((constructor)) static void find_static_data_and_heap(void)
{
    dl_iterate_phdr(find_static_data, NULL);
    FILE *maps = fopen("/proc/self/maps", "re");
    if (maps == NULL) {
        return;
    }
    char line[512];
    while (heap_start == UINTPTR_MAX && fgets(line, sizeof line, maps) != NULL) {
        if (strstr(line, " [heap]\n") != NULL) {
            heap_start = strtoul(line, NULL, 16);
        }
    }
    (void)fclose(maps);
}

static uintptr_t find_stack_top(void)
{
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t size = 1;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)bottom + size;
}

static bool is_on_stack(uintptr_t address)
{
    if (thread.stack_top == 0) {
        thread.stack_top = find_stack_top();
    }
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    return address >= frame && address < thread.stack_top &&
           thread.stack_top - frame < max_stack_depth;
}

static bool is_in(onc_host_range_t range, uintptr_t address)
{
    return address - range.start < range.bytes;
}

static _Atomic uintptr_t *heap_cache_entry(uintptr_t heap)
{
    return &heap_cache[heap / ARENA_HEAP_BYTES % HEAP_CACHE_ENTRIES];
}

static _Atomic uintptr_t *pinned_cache_entry(uintptr_t address)
{
    return &pinned_cache[address / SMALLEST_PAGE % PINNED_CACHE_ENTRIES];
}

static uintptr_t end_of_page(uintptr_t address)
{
    return address | (SMALLEST_PAGE - 1);
}

static bool is_pinned(uintptr_t address)
{
    return atomic_load_explicit(pinned_cache_entry(address), memory_order_relaxed) ==
           end_of_page(address);
}

void host_memory_learn_pinned(uintptr_t address)
{
    *pinned_cache_entry(address) = end_of_page(address);
}

void host_memory_forget_pinned(void)
{
    for (int i = 0; i < PINNED_CACHE_ENTRIES; i++) {
        pinned_cache[i] = 0;
    }
}

/*
 * glibc keeps the end of the heap in this variable. We must not call sbrk(0) for it: UCX replaces
 * that by code which sets the end again, and so can undo another thread's latest malloc.
 */
extern _Atomic uintptr_t heap_end __asm__("__curbrk");

static bool is_in_heap(uintptr_t address)
{
    return address >= heap_start && address < atomic_load_explicit(&heap_end, memory_order_relaxed);
}

bool host_memory_is_known(uintptr_t address)
{
    uintptr_t heap = address - address % ARENA_HEAP_BYTES;
    return is_in(thread.buffers.ranges[0], address) || is_in(thread.buffers.ranges[1], address) ||
           is_in_heap(address) || is_in(static_data, address) ||
           atomic_load_explicit(heap_cache_entry(heap), memory_order_relaxed) == heap + IS_ARENA ||
           is_on_stack(address) || is_pinned(address);
}

/*
 * Even a program with one thread gets memory from those arenas, once it has freed what PMIx's
 * thread allocated. A heap starts with a pointer to its arena and one to the heap before it. The
 * first heap holds the arena itself, just after that header, and glibc never unmaps it.
 */
static bool is_first_heap_of_arena(uintptr_t heap)
{
    struct {
        uintptr_t arena, previous;
    } header;
    /* The address may not be mapped, so the kernel reads it. */
    const struct iovec to = {&header, sizeof header};
    const struct iovec from = {(void *)heap, sizeof header};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof header &&
           header.previous == 0 && header.arena > heap + sizeof header &&
           header.arena <= heap + LONGEST_HEAP_HEADER;
}

void host_memory_learn(uintptr_t address)
{
    uintptr_t heap = address - address % ARENA_HEAP_BYTES;
    if (heap != 0 && atomic_load_explicit(heap_cache_entry(heap), memory_order_relaxed) == 0) {
        *heap_cache_entry(heap) = heap + (is_first_heap_of_arena(heap) ? IS_ARENA : 0);
    }
}

onc_host_buffers_t onc_host_buffers_swap(onc_host_buffers_t buffers)
{
    onc_host_buffers_t before = thread.buffers;
    thread.buffers = buffers;
    return before;
}
