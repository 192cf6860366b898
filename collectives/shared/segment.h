/* Each process has one shared-memory segment, which the ranks on its GPU attach to. */
#ifndef ONC_SHARED_SEGMENT_H
#define ONC_SHARED_SEGMENT_H

#include "common/gpu.h"

#include "opal_config.h"

#include "opal/sys/atomic.h"

#include "opal/mca/shmem/shmem_types.h"

#include <semaphore.h>

/* The leader names the step and clears `done`; the GPU's part is thus the same in every launch. */
typedef struct {
    _Atomic uint64_t done, step;
} flag_t;

enum {
    EXPORTS = 1024,
    ARENA_UNIT = 512,
    ARENA_UNITS = 8192,
    FLAG_AREAS = 16,
    FLAG_AREA_BYTES = ARENA_UNITS * sizeof(flag_t),
    SEGMENT_PATH_BYTES = 80
};

/* One of the owner's allocations that peers may map. */
typedef struct {
    _Atomic uint64_t buffer_id; /* 0 once peers must let go */
    atomic_int importers;       /* the entry is not reused while there are any */
    uint64_t base, size;
    CUipcMemHandle handle;
} export_t;

typedef struct {
    union {
        struct {
            uint64_t magic, version;
            sem_t wake_reaper;
        };
        char first_unit[ARENA_UNIT];
    };
    char arena[ARENA_UNITS][ARENA_UNIT];
    export_t exports[EXPORTS];
    /* For each context, a flag for each unit of the arena; one more area leaves room to align. */
    char flag_areas[(FLAG_AREAS + 1) * FLAG_AREA_BYTES];
} segment_t;

/* What another process needs to attach. */
typedef struct {
    uint64_t process;
    char descriptor[offsetof(opal_shmem_ds_t, seg_name) + SEGMENT_PATH_BYTES];
} segment_name_t;

typedef struct peer {
    struct peer *next;
    uint64_t process;
    segment_t *segment;
    struct mapping *mappings[EXPORTS]; /* mappings.c's */
    opal_shmem_ds_t descriptor;
} peer_t;

/* A random number that stands for this process. */
uint64_t segment_process(void);

/* This process's own, created on the first call. NULL if that fails. */
peer_t *segment_own(void);
void segment_name(segment_name_t *name);

/* NULL if it cannot be reached or belongs to another release. */
peer_t *segment_attach(const segment_name_t *name);

void segment_wake_peers(void);
void segment_stop(void);

#endif
