/* Device addresses lie in a window that the CPU cannot touch. The bytes themselves are mapped
 * WINDOW_BYTES higher. */
#ifndef ONC_SIM_CUDA_WINDOW_H
#define ONC_SIM_CUDA_WINDOW_H

#include <stddef.h>
#include <stdint.h>

#define WINDOW_BYTES (UINT64_C(192) << 30)
#define PAGE_BYTES (UINT64_C(64) << 10)

extern uint64_t sim_window;

/* For each page of the window, what was last found legal: the serial of a context in the high
 * half, and in the low half how many of the page's bytes it may touch. */
extern uint64_t *sim_page_table;

/* The fast path of onc_sim_reach: NULL only means that the slow one must decide. */
static inline void *sim_reach_known(uint32_t context_serial, uint64_t address, size_t bytes)
{
    const uint64_t offset = address - sim_window;
    if (offset >= WINDOW_BYTES) {
        return NULL;
    }
    const uint64_t entry = __atomic_load_n(&sim_page_table[offset / PAGE_BYTES], __ATOMIC_ACQUIRE);
    if (entry >> 32 != context_serial || offset % PAGE_BYTES + bytes > (uint32_t)entry) {
        return NULL;
    }
    return (void *)(address + WINDOW_BYTES);
}

#endif
