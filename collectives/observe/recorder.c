#include "collectives/observe/recorder.h"

#include "collectives/core/clock.h"
#include "collectives/core/settings.h"
#include "collectives/observe/call_name.h"
#include "collectives/observe/call_site.h"
#include "collectives/observe/journal.h"
#include "common/help.h"

#include "opal_config.h"

#include "opal/util/proc.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    REPORT_LIMIT = 8 << 20,
    TRACE_LIMIT = 48 << 20 /* a million calls */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static journal_t report, trace;
static uint32_t openings;
static atomic_uint recording; /* the number of this opening; 0 while both files are closed */

static uint32_t intern_text(journal_t *journal, const char *text)
{
    return journal_intern(journal, TAG_TEXT, text, strlen(text), strlen(text));
}

static void write_word(journal_t *journal, word_table_t table, uint32_t index, const char *text)
{
    word_record_t word = {table, index, intern_text(journal, text ? text : "")};
    journal_append(journal, TAG_WORD, &word, sizeof word);
}

static void write_vocabulary(journal_t *journal)
{
    for (kind_t kind = 0; kind < KIND_COUNT; kind++) {
        for (form_t form = 0; form < FORM_COUNT; form++)
            write_word(journal, TABLE_CALL, kind * FORM_COUNT + form, call_name(kind, form));
    }
    for (form_t form = 0; form < FORM_COUNT; form++)
        write_word(journal, TABLE_FORM, form, form_name(form));
    for (route_t route = 0; route < ROUTE_COUNT; route++)
        write_word(journal, TABLE_ROUTE, route, route_name(route));
    for (reason_t reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        write_word(journal, TABLE_REASON, reason, reason_text(reason));
        write_word(journal, TABLE_REMEDY, reason, reason_remedy(reason));
    }
}

/* From the launcher, because a program that uses Sessions has no MPI_COMM_WORLD. */
static int job_size(void)
{
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    if (!size)
        size = getenv("SLURM_STEP_NUM_TASKS");
    return size ? (int)strtol(size, NULL, 10) : 0;
}

static int64_t epoch_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)((uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec - clock_now());
}

static void open_file(journal_t *journal, const char *folder, const char *suffix, size_t limit,
                      int world_rank)
{
    if (!folder[0])
        return;
    file_header_t header = {
        .version = RECORDS_VERSION,
        .job = OPAL_PROC_MY_NAME.jobid,
        .rank = world_rank,
        .job_size = job_size(),
        .epoch_ns = epoch_ns(),
        .opened_ns = clock_now(),
    };
    memcpy(header.magic, RECORDS_MAGIC, sizeof header.magic);
    snprintf(header.host, sizeof header.host, "%s", onc_hostname());
    snprintf(header.program, sizeof header.program, "%s", program_invocation_short_name);

    int error = journal_open(journal, folder, suffix, limit, &header);
    if (!error) {
        write_vocabulary(journal);
    } else if (opal_process_info.my_local_rank == 0) {
        const char *what = suffix + 1;
        fprintf(stderr,
                "ompi-nccl: cannot write a %s into %s on %s: %s. The job runs on without it.\n"
                "Set coll_nccl_%s_dir to a folder that every node can write to.\n",
                what, folder, onc_hostname(), strerror(error), what);
    }
}

bool recorder_start(int world_rank)
{
    pthread_mutex_lock(&lock);
    open_file(&report, settings.report_dir, ".report", REPORT_LIMIT, world_rank);
    open_file(&trace, settings.trace_dir, ".trace", TRACE_LIMIT, world_rank);
    recording = report.header || trace.header ? ++openings : 0;
    pthread_mutex_unlock(&lock);
    return recording != 0;
}

void recorder_stop(void)
{
    pthread_mutex_lock(&lock);
    recording = 0;
    journal_close(&report);
    journal_close(&trace);
    pthread_mutex_unlock(&lock);
}

static uint32_t intern_site(journal_t *journal, const observation_t *observation, call_site_t place)
{
    site_record_t site = {.key = {.address = place.address,
                                  .object = intern_text(journal, place.object),
                                  .kind = observation->kind,
                                  .form = observation->form}};
    if (!site.key.object)
        return 0;
    return journal_intern(journal, TAG_SITE, &site, sizeof site.key, sizeof site);
}

static uint32_t begin_in_report(const observation_t *observation, call_site_t place)
{
    uint32_t site = intern_site(&report, observation, place);
    if (site)
        ((site_record_t *)journal_at(&report, site))->begun++;
    else
        report.header->dropped++;
    return site;
}

static uint32_t begin_in_trace(const observation_t *observation, call_site_t place)
{
    event_record_t event = {.begin_ns = observation->begin_ns,
                            .bytes = observation->bytes,
                            .site = intern_site(&trace, observation, place),
                            .communicator = intern_text(&trace, observation->communicator)};
    uint32_t offset = 0;
    if (event.site && event.communicator)
        offset = journal_append(&trace, TAG_EVENT, &event, sizeof event);
    if (!offset)
        trace.header->dropped++;
    return offset;
}

void recorder_begin(observation_t *observation)
{
    observation->recording = recording;
    if (!observation->recording) {
        observation->begin_ns = clock_now();
        return;
    }
    call_site_t place = call_site_find();
    pthread_mutex_lock(&lock);
    observation->begin_ns = clock_now();
    observation->site = report.header ? begin_in_report(observation, place) : 0;
    observation->event = trace.header ? begin_in_trace(observation, place) : 0;
    pthread_mutex_unlock(&lock);
}

static void end_in_report(const observation_t *observation, const outcome_t *outcome)
{
    tally_record_t empty = {.key = {observation->site, outcome->route, outcome->reason}};
    uint32_t offset = journal_intern(&report, TAG_TALLY, &empty, sizeof empty.key, sizeof empty);
    if (!offset) {
        ((site_record_t *)journal_at(&report, observation->site))->begun--;
        report.header->dropped++;
        return;
    }
    tally_record_t *tally = journal_at(&report, offset);
    tally->calls++;
    tally->bytes += observation->bytes;
    tally->nanoseconds += outcome->nanoseconds;
    tally->errors += outcome->mpi_error != 0;
}

static void end_in_trace(const observation_t *observation, const outcome_t *outcome)
{
    event_record_t *event = journal_at(&trace, observation->event);
    event->route = outcome->route;
    event->reason = outcome->reason;
    event->mpi_error = outcome->mpi_error;
    event->end_ns = observation->begin_ns + outcome->nanoseconds;
}

void recorder_end(const observation_t *observation, const outcome_t *outcome)
{
    if (!observation->recording)
        return;
    pthread_mutex_lock(&lock);
    if (observation->recording == recording) {
        if (observation->site)
            end_in_report(observation, outcome);
        if (observation->event)
            end_in_trace(observation, outcome);
    }
    pthread_mutex_unlock(&lock);
}
