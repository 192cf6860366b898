/* Writes this rank's totals per call site into report_dir, and every call into trace_dir. */
#ifndef ONC_RUNTIME_OBSERVE_RECORDER_H
#define ONC_RUNTIME_OBSERVE_RECORDER_H

#include "runtime/observe/journal.h"
#include "runtime/observe/observation.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts out zeroed. */
typedef struct {
    journal_t report, trace;
    uint32_t openings;
    atomic_uint recording; /* the number of this opening; 0 while both files are closed */
} recorder_t;

/* A NULL or empty folder name asks for no file. Returns whether either file is open. */
bool recorder_start(recorder_t *recorder, const onc_vocabulary_t *vocabulary,
                    const char *report_dir, const char *trace_dir);
void recorder_stop(recorder_t *recorder);

/* Also sets begin_ns, so that finding the call site is not counted as part of the call. */
void recorder_begin(recorder_t *recorder, observation_t *observation);
void recorder_end(recorder_t *recorder, const observation_t *observation,
                  const onc_outcome_t *outcome);

/* call_site.c */

typedef struct {
    const char *object; /* the path of a program or library, empty if unknown; never freed */
    uint64_t address;   /* within the call instruction, as that file's symbols count */
} call_site_t;

/* The innermost frame of this thread that is neither Open MPI's nor ours. */
call_site_t call_site_find(void);

#endif
