/* Device addresses lie in a window that the CPU cannot touch. The bytes themselves are mapped
 * WINDOW_BYTES higher. */
#ifndef ONC_SIM_CUDA_WINDOW_H
#define ONC_SIM_CUDA_WINDOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WINDOW_BYTES (UINT64_C(192) << 30)
#define PAGE_BYTES (UINT64_C(64) << 10)

extern uint64_t sim_window;

/* For each page of the window, what was last found legal: the serial of a context in the high
 * half, and in the low half how many of the page's bytes it may touch, and ON_PEER. */
extern uint64_t *sim_page_table;

#define ON_PEER (UINT32_C(1) << 31) /* the page is on another card than the context */

/* For an address that was found legal. */
static inline bool sim_is_on_peer(uint64_t address)
{
    const uint64_t offset = address - sim_window;
    return offset < WINDOW_BYTES &&
           (__atomic_load_n(&sim_page_table[offset / PAGE_BYTES], __ATOMIC_RELAXED) & ON_PEER) != 0;
}

/* The fast path of onc_sim_reach: NULL only means that the slow one must decide. */
static inline void *sim_reach_known(uint32_t context_serial, uint64_t address, size_t bytes)
{
    const uint64_t offset = address - sim_window;
    if (offset >= WINDOW_BYTES) {
        return NULL;
    }
    const uint64_t entry = __atomic_load_n(&sim_page_table[offset / PAGE_BYTES], __ATOMIC_ACQUIRE);
    if (entry >> 32 != context_serial || offset % PAGE_BYTES + bytes > (entry & (ON_PEER - 1))) {
        return NULL;
    }
    return (void *)(address + WINDOW_BYTES);
}

#endif
