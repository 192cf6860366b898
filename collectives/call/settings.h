/* The values of the coll_nccl_* parameters; mca/parameters.c explains each. */
#ifndef ONC_CALL_SETTINGS_H
#define ONC_CALL_SETTINGS_H

#include "runtime/util/clock.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    FORCE_NOTHING,
    FORCE_SHARED,
    FORCE_NCCL,
    FORCE_STAGED,
    FORCE_PEER
} force_t;

typedef struct {
    int priority;
    int verbose;
    int route; /* force_t */
    bool strict;
    bool vote_in_memory;
    bool progress_thread;
    size_t nccl_min_bytes;
    size_t peer_max_bytes;
    size_t scratch_min_bytes;
    int stage_messages; /* staging_choice_t */
    size_t scratch_size;
    size_t pinned_limit;
    int max_nccl_comms;
    int warn_after;
    int fail_after;
    char *library;
    char *report_dir;
    char *trace_dir;
    bool nvtx;

    /* Derived from the parameters. */
    bool is_tuned;         /* the user has set nccl_min_bytes, which then holds between nodes too */
    bool scratch_is_tuned; /* the same for scratch_min_bytes, which then holds under MPS too */
    bool on_sockets;       /* NCCL has no other network on this machine */
} settings_t;

extern settings_t settings;

/* Whether the user wants the GPU whatever the size, and so agreement on every call. */
static inline bool settings_insist_on_gpu(const settings_t *with)
{
    return with->strict || (with->route != FORCE_NOTHING && with->route != FORCE_STAGED);
}

/* For warn_after and fail_after, whose 0 means never. `waited` is in nanoseconds. */
static inline bool time_limit_has_passed(int seconds, uint64_t waited)
{
    return seconds > 0 && waited >= (uint64_t)seconds * SECOND;
}

/* Of the release, and of the settings that ranks must have in common. Never 0. */
uint64_t settings_fingerprint(void);

#endif
