#include "runtime/cuda/managed.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MOST_PAGES = 257
};

/* A managed page is in the CPU's page tables only while it is on the host. */
bool onc_managed_is_on_host(uintptr_t address, size_t bytes)
{
    unsigned char states[MOST_PAGES];
    size_t page = (size_t)getpagesize();
    size_t pages = howmany(address % page + bytes, page);
    if (pages > MOST_PAGES ||
        mincore((void *)(address - address % page), pages * page, states) != 0) {
        return false;
    }
    while (pages > 0 && (states[pages - 1] & 1) != 0) {
        pages--;
    }
    return pages == 0;
}
