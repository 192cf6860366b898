/* Each process has one shared-memory segment, which other ranks of its node attach to. */
#ifndef ONC_RUNTIME_SHM_SEGMENT_H
#define ONC_RUNTIME_SHM_SEGMENT_H

#include "runtime/cuda/gpu.h"

#include <semaphore.h>
#include <string.h>
#include <sys/types.h>

/*
 * A completion flag. The launching rank writes the step's number and clears `done`. The kernel only
 * sets `done`, so its arguments are the same in every launch and it can be replayed as a graph.
 */
typedef struct {
    _Atomic uint64_t done, step;
} flag_t;

enum {
    EXPORTS = 1 << 16,
    WITHDRAWAL_LOG = 1024,
    MOST_IMPORTERS = 512,
    MAPPING_GRANULE = 2 << 20, /* CUDA maps a small allocation with all others in such a stretch */
    ARENA_UNIT = 512,
    ARENA_UNITS = 8192,
    TALLIES = 1 << 16,
    FLAG_AREAS = 16,
    REFUSALS = 256,
    FLAG_AREA_BYTES = ARENA_UNITS * sizeof(flag_t),
    /* Two copies of this much over PCI Express take as long as a switch between processes. */
    HOST_SCRATCH_BYTES = 4 << 20,
    LARGEST_PAGE = 64 << 10,
    SEGMENT_PATH_BYTES = 40
};

/* A progress counter that the owner raises and peers poll. `serial` names its user, or is 0. */
typedef struct {
    _Atomic uint64_t serial, count;
} tally_t;

/*
 * A framework maps virtual memory piece by piece into one reservation of addresses, and its buffers
 * begin and end anywhere in that. Each piece is exported once. A buffer is given to peers as the
 * span of pieces that it lies in, and spans may overlap.
 */
typedef enum {
    EXPORT_PLAIN,  /* a cuMemAlloc allocation */
    EXPORT_POOLED, /* an allocation from a pool that can be shared */
    EXPORT_PIECE,
    EXPORT_SPAN
} export_kind_t;

typedef struct {
    uint64_t base, size;
} reservation_t;

/* One of the owner's allocations that peers may map. */
typedef struct {
    _Atomic uint64_t buffer_id; /* 0 once it is withdrawn and peers must unmap it */
    atomic_int importers;       /* the entry is not reused while there are any */
    uint64_t base, size;
    CUuuid gpu;
    export_kind_t kind;
    int file;         /* the owner's descriptor of the piece or the pool */
    uint64_t pool_id; /* the same for exports from one pool, while they overlap in time */
    union {
        CUipcMemHandle handle;
        CUmemPoolPtrExportData in_pool;
        struct {
            reservation_t reservation; /* of a piece */
            int next_piece;            /* a span's first, or the one after this in its spans */
        };
    };
} export_t;

/* What another process needs to attach. */
typedef struct {
    uint64_t process;
    char path[SEGMENT_PATH_BYTES];
} segment_name_t;

/* A process that has mapped some of the owner's memory, and so must hear when that is freed. */
typedef struct {
    atomic_bool is_written;
    segment_name_t name;
} importer_t;

typedef struct {
    union {
        struct {
            uint64_t magic, version, process;
            pid_t pid;
            int own_file; /* the owner's descriptor of this segment */
            ino_t pid_namespace;
            atomic_bool cannot_share_files; /* some peer is not allowed to borrow its descriptors */
            atomic_bool spans_gpus;         /* the process shares memory with one on another GPU */
            sem_t wake_background;
            _Atomic uint64_t memory_wanted_until; /* by a process whose allocation has failed */
            atomic_int exports_used;              /* entries from this index on never have been */
            atomic_int importer_count;
            _Atomic uint64_t withdrawals; /* how many have been logged */
            _Atomic uint64_t probe_visits;
        };
        char first_unit[ARENA_UNIT];
    };
    /* When an MPI call last advanced its device messages, or 0 if it has none under way. */
    _Alignas(ARENA_UNIT) _Atomic uint64_t messages_polled_at;
    _Alignas(ARENA_UNIT) atomic_bool has_side_work;      /* see cuda/side_work.h */
    _Alignas(ARENA_UNIT) atomic_bool has_unclaimed_work; /* see transfer/stalls.h */
    /* A ring of the exports last withdrawn, so that peers need not check all their mappings. */
    _Alignas(ARENA_UNIT) atomic_int withdrawal_log[WITHDRAWAL_LOG];
    importer_t importers[MOST_IMPORTERS];
    export_t probes[FLAG_AREAS]; /* for each context; see ipc/peer_access.h */
    _Alignas(ARENA_UNIT) char arena[ARENA_UNITS][ARENA_UNIT];
    export_t exports[EXPORTS];
    tally_t tallies[TALLIES];
    /* For each context, a flag for each unit of the arena; one more area leaves room to align. */
    char flag_areas[(FLAG_AREAS + 1) * FLAG_AREA_BYTES];
    char host_scratch[HOST_SCRATCH_BYTES + LARGEST_PAGE]; /* see memory/host_scratch.h */
} segment_t;

/* An allocation that CUDA would not map into one of our contexts. */
typedef struct {
    uint64_t buffer_id;
    const onc_gpu_t *gpu;
    CUresult error;
} refused_mapping_t;

typedef struct peer {
    struct peer *next;
    uint64_t process;
    segment_t *segment;
    atomic_bool knows_us; /* we are among its importers */
    /* Kept by ipc/mapping_table.c. Few pages of the array are ever touched. */
    uint64_t withdrawals_seen;
    struct mapping *mappings[EXPORTS];
    refused_mapping_t refusals[REFUSALS]; /* kept by ipc/mappings.c */
} peer_t;

static inline bool ranges_share_granule(uint64_t one, uint64_t one_bytes, uint64_t other,
                                        uint64_t other_bytes)
{
    return one / MAPPING_GRANULE <= (other + other_bytes - 1) / MAPPING_GRANULE &&
           other / MAPPING_GRANULE <= (one + one_bytes - 1) / MAPPING_GRANULE;
}

/* A random number that stands for this process. */
ONC_EXPORT uint64_t onc_segment_process(void);

/* The same in processes that can attach to each other's segments, and 0 if none can be made. */
ONC_EXPORT uint64_t onc_segment_domain(void);

/* This process's own segment, created on the first call. NULL if that fails. */
ONC_EXPORT peer_t *onc_segment_own(void);
ONC_EXPORT void onc_segment_name(segment_name_t *name);

/*
 * The segment is a sparse file, and touching a page that /dev/shm has no room for raises SIGBUS.
 * So the owner takes the pages of each part before anyone uses it. False if there is no room.
 */
ONC_EXPORT bool onc_segment_reserve(const void *start, size_t bytes);

/* Whether this process's kernels need fences that other GPUs observe. */
bool segment_spans_gpus(void);

/* NULL if it cannot be reached or belongs to another release. */
ONC_EXPORT peer_t *onc_segment_attach(const segment_name_t *name);

/* A copy in this process of one of the peer's file descriptors, or -1. */
int segment_borrow_file(const peer_t *peer, int file);

/* The first of a list of those attached. It grows at the front only, so it needs no lock. */
peer_t *segment_peers(void);

/* NULL until onc_segment_own has been called. */
const peer_t *segment_own_if_any(void);

/* Before this process maps the peer's memory. False if the peer has too many importers. */
bool segment_introduce(peer_t *peer);

/*
 * Wakes the background threads of this process, of its importers and of all others that it knows.
 * Unless the time is 0, they learn that freed memory is wanted until then.
 */
void segment_wake_all(uint64_t memory_wanted_until);

void segment_publish_side_work(void);

void segment_stop(void);

#endif
