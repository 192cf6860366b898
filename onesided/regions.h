/* The device memory that one rank has in a window. Other ranks of its node read this. */
#ifndef ONC_ONESIDED_REGIONS_H
#define ONC_ONESIDED_REGIONS_H

#include "runtime/datatype/block.h"
#include "runtime/shm/segment.h"

enum {
    FIRST_ATTACHED = 16, /* Most windows have none, so room for more is taken only when needed. */
    MOST_ATTACHED = 256
};

typedef struct {
    uint64_t base, bytes;
    int export; /* or -1, if others cannot map it */
} region_t;

typedef struct {
    atomic_flag accumulating; /* held from reading elements until they are written */
    atomic_flag changing;     /* held around each use of the list */
    atomic_int count;
    int capacity;
    int list_unit;         /* of a longer list in the segment, or -1 */
    ptrdiff_t list_offset; /* from here to the list in use */
    region_t first[FIRST_ATTACHED];
    int unit; /* of all this in its owner's segment, or -1 if it is private */
} regions_t;

/* How we reach a rank's regions. */
typedef struct {
    atomic_bool known;
    bool on_node;
    peer_t *peer;       /* NULL for this rank itself */
    regions_t *regions; /* NULL if they are out of reach */
    int lock_holders;   /* our atomic updates that hold their lock; the engine counts them */
} reach_t;

static inline region_t *regions_list(regions_t *regions)
{
    return (region_t *)((uintptr_t)regions + (uintptr_t)regions->list_offset);
}

/* They are private unless `shared`, or if our segment has no room. NULL if out of memory. */
regions_t *regions_new(bool shared);
void regions_free(regions_t *regions);

/* False if the list is full. */
bool regions_add(regions_t *regions, void *base, size_t bytes);

/* False if none begins there. */
bool regions_remove(regions_t *regions, const void *base);

/* False unless one holds all of that. */
bool regions_find(regions_t *regions, bounds_t bounds, region_t *found);

/* No holder waits for another rank, or needs an MPI call to let go. */
void regions_lock(atomic_flag *lock);

static inline bool regions_try_lock(atomic_flag *lock)
{
    return !atomic_flag_test_and_set_explicit(lock, memory_order_acquire);
}

static inline void regions_unlock(atomic_flag *lock)
{
    atomic_flag_clear_explicit(lock, memory_order_release);
}

#endif
