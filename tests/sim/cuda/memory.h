/* Every address range that the driver knows, and what backs it. Callers hold the lock. */
#ifndef ONC_SIM_CUDA_MEMORY_H
#define ONC_SIM_CUDA_MEMORY_H

#include "tests/sim/cuda/core.h"
#include "tests/sim/cuda/window.h"

#include <stdatomic.h>
#include <sys/param.h>
#include <sys/types.h>

/* A piece of a device's memory: a memfd, alive while any process has it open. */
typedef struct {
    int references;
    int descriptor;
    ino_t inode;
    CUdevice device;
    bool on_host;              /* virtual memory there, which only GPUs may touch */
    bool shareable;            /* virtual memory that was made for export */
    size_t bytes;              /* whole pages */
    atomic_uchar *page_states; /* kept after the bytes, so that all processes share them */
    int card;                  /* that it is on, which for an import may not be `device` */
} storage_t;

CUresult sim_storage_create(CUdevice device, size_t bytes, storage_t **storage);
CUresult sim_storage_open(pid_t owner, const storage_t *theirs, storage_t **storage);
/* From a descriptor of this process, which stays open. */
CUresult sim_storage_import(int descriptor, storage_t **storage);
void sim_storage_release(storage_t *storage);

/* Poisons a page on its first use, so that untouched memory costs nothing. */
void sim_storage_touch(storage_t *storage, size_t page, void *bytes);

/* By all processes of the job. */
size_t sim_storage_used(CUdevice device);
bool sim_storage_fits(CUdevice device, size_t bytes);

typedef struct mapping mapping_t;
struct mapping {
    mapping_t *next;
    uint64_t base, size;
    uint64_t buffer_id;
    storage_t *storage;
    uint32_t devices_with_access; /* one bit each; for memory without a context */
};

typedef enum {
    REGION_DEVICE,
    REGION_POOL,
    REGION_IMPORTED,
    REGION_RESERVED,
    /* The CPU can touch the rest. */
    REGION_MANAGED,
    REGION_PINNED,
    REGION_REGISTERED
} region_kind_t;

typedef struct region region_t;
struct region {
    uint64_t base, size;
    region_kind_t kind;
    CUcontext context; /* NULL for pool and reserved memory */
    CUdevice device;
    uint64_t buffer_id;
    mapping_t *mappings;
    bool portable, sync_memops;
    bool is_on_gpu;              /* of managed memory, once the GPU has touched it */
    uint64_t last_blocking_call; /* the ticket of a copy or fill, which may have returned early */
    int opens;                   /* of imported memory */
    CUmemoryPool pool;           /* unless that is the device's own */
    uint64_t owners_base;        /* of an allocation imported from a pool */
};

void sim_window_create(void);
bool sim_in_window(uint64_t address);

/* With a base of 0 it takes the lowest free range of the window. NULL if there is no room. */
region_t *sim_region_create(region_t wanted, size_t alignment);
void sim_region_destroy(region_t *region);
void sim_regions_destroy(CUcontext context);
region_t *sim_region_at(uint64_t address);
region_t *sim_region_after(const region_t *region); /* NULL gives the first */

/* Takes over a reference to the storage. */
mapping_t *sim_map(region_t *region, uint64_t base, uint64_t size, storage_t *storage);
void sim_unmap(region_t *region, mapping_t *mapping);
mapping_t *sim_mapping_at(const region_t *region, uint64_t address);

/* Whether one region has all of the range, mapped and open to the context (NULL: to copies). */
bool sim_accessible(CUcontext context, uint64_t address, size_t bytes);

/* Whether cuMemPoolCreate made it for export. */
bool sim_pool_is_shareable(CUmemoryPool pool);

CUresult sim_allocate(region_kind_t kind, CUcontext context, size_t bytes, CUdeviceptr *address);

#endif
