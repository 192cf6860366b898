/* The values of the coll_nccl_* parameters; mca/parameters.c explains each. */
#ifndef ONC_CORE_SETTINGS_H
#define ONC_CORE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    FORCE_NOTHING,
    FORCE_SHARED,
    FORCE_NCCL,
    FORCE_STAGED
} force_t;

typedef struct {
    int priority;
    int verbose;
    int route; /* force_t */
    bool strict;
    bool wait_for_default_stream;
    bool vote_in_memory;
    int probe_stride;
    size_t probe_bytes;
    size_t nccl_min_bytes;
    size_t scratch_min_bytes;
    size_t scratch_size;
    size_t mapped_limit;
    size_t pinned_limit;
    size_t staged_chunk;
    int handover_us;
    int graph_after;
    int max_nccl_comms;
    int warn_after;
    int fail_after;
    char *library;
    char *report_dir;
    char *trace_dir;
    bool nvtx;
} settings_t;

extern settings_t settings;

/* Of the release, and of the settings that ranks must have in common. */
uint64_t settings_fingerprint(void);

#endif
