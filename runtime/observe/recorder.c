#include "runtime/observe/recorder.h"

#include "runtime/observe/cuda_use.h"
#include "runtime/observe/python_site.h"
#include "runtime/util/clock.h"
#include "runtime/util/help.h"
#include "runtime/util/history.h"
#include "runtime/util/lock.h"

#include "opal_config.h"

#include "opal/util/proc.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    REPORT_LIMIT = 8 << 20,
    TRACE_LIMIT = 48 << 20 /* a million calls */
};

/* Where a call was made. */
typedef struct {
    call_site_t native;
    python_site_t python;
} call_origin_t;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_RECORDER);

static uint32_t intern_text(journal_t *journal, const char *text)
{
    return journal_intern(journal, TAG_TEXT, text, strlen(text), strlen(text));
}

static void write_word(journal_t *journal, word_table_t table, uint32_t index, const char *text)
{
    word_record_t word = {table, index, intern_text(journal, text)};
    journal_append(journal, TAG_WORD, &word, sizeof word);
}

static void write_vocabulary(journal_t *journal, const onc_vocabulary_t *words)
{
    for (unsigned call = 0; call < words->kinds * words->forms; call++)
        write_word(journal, TABLE_CALL, call, words->call_names[call]);
    for (unsigned form = 0; form < words->forms; form++)
        write_word(journal, TABLE_FORM, form, words->form_names[form]);
    for (unsigned route = 0; route < words->routes; route++)
        write_word(journal, TABLE_ROUTE, route, words->route_names[route]);
    for (unsigned reason = 1; reason < words->reasons; reason++) {
        write_word(journal, TABLE_REASON, reason, words->reason_table[reason].text);
        write_word(journal, TABLE_REMEDY, reason, words->reason_table[reason].remedy);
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

static void open_file(journal_t *journal, const onc_vocabulary_t *vocabulary, const char *folder,
                      const char *suffix, size_t limit)
{
    if (!folder || !folder[0])
        return;
    file_header_t header = {
        .version = RECORDS_VERSION,
        .job = OPAL_PROC_MY_NAME.jobid,
        .rank = (int32_t)OPAL_PROC_MY_NAME.vpid,
        .job_size = job_size(),
        .epoch_ns = epoch_ns(),
        .opened_ns = clock_now(),
    };
    memcpy(header.magic, RECORDS_MAGIC, sizeof header.magic);
    snprintf(header.host, sizeof header.host, "%s", onc_hostname());
    snprintf(header.program, sizeof header.program, "%s", program_invocation_short_name);

    int error = journal_open(journal, folder, suffix, limit, &header);
    if (!error) {
        write_vocabulary(journal, vocabulary);
    } else if (opal_process_info.my_local_rank == 0) {
        const char *what = suffix + 1;
        fprintf(stderr,
                "ompi-nccl: cannot write a %s into %s on %s: %s. The job runs on without it.\n"
                "Set coll_nccl_%s_dir to a folder that every node can write to.\n",
                what, folder, onc_hostname(), strerror(error), what);
    }
}

bool recorder_start(recorder_t *recorder, const onc_vocabulary_t *vocabulary,
                    const char *report_dir, const char *trace_dir)
{
    ONC_LOCKED(&lock);
    open_file(&recorder->report, vocabulary, report_dir, ".report", REPORT_LIMIT);
    open_file(&recorder->trace, vocabulary, trace_dir, ".trace", TRACE_LIMIT);
    recorder->recording =
        recorder->report.header || recorder->trace.header ? ++recorder->openings : 0;
    return recorder->recording != 0;
}

static void write_fact(journal_t *report, uint32_t fact)
{
    journal_intern(report, TAG_FACT, &fact, sizeof fact, sizeof fact);
}

/* Every call brings these up to date, since the process may not live to finalize MPI. */
static void write_facts(journal_t *report, bool has_used_cuda)
{
    if (report->header && onc_history.has_met_device_buffer)
        write_fact(report, FACT_MET_DEVICE_BUFFER);
    if (report->header && has_used_cuda)
        write_fact(report, FACT_USED_CUDA);
}

void recorder_stop(recorder_t *recorder)
{
    bool has_used_cuda = recorder->recording && application_has_used_cuda();
    ONC_LOCKED(&lock);
    write_facts(&recorder->report, has_used_cuda);
    recorder->recording = 0;
    journal_close(&recorder->report);
    journal_close(&recorder->trace);
}

/* False if the file has no room for the names. */
static bool intern_line(journal_t *journal, const python_line_t *line, line_record_t *record)
{
    if (!line->number)
        return true;
    *record = (line_record_t){intern_text(journal, line->file),
                              intern_text(journal, line->function), (uint32_t)line->number};
    return record->file && record->function;
}

static uint32_t intern_site(journal_t *journal, const observation_t *observation,
                            const call_origin_t *origin)
{
    site_record_t site = {.key = {.address = origin->native.address,
                                  .object = intern_text(journal, origin->native.object),
                                  .kind = observation->kind,
                                  .form = observation->form}};
    if (!site.key.object || !intern_line(journal, &origin->python.own, &site.key.own) ||
        !intern_line(journal, &origin->python.library, &site.key.library))
        return 0;
    return journal_intern(journal, TAG_SITE, &site, sizeof site.key, sizeof site);
}

static uint32_t begin_in_report(journal_t *report, const observation_t *observation,
                                const call_origin_t *origin)
{
    uint32_t site = intern_site(report, observation, origin);
    if (site)
        ((site_record_t *)journal_at(report, site))->begun++;
    else
        report->header->dropped++;
    return site;
}

static uint32_t begin_in_trace(journal_t *trace, const observation_t *observation,
                               const call_origin_t *origin)
{
    event_record_t event = {.begin_ns = observation->begin_ns,
                            .bytes = observation->bytes,
                            .site = intern_site(trace, observation, origin),
                            .communicator = intern_text(trace, observation->communicator)};
    uint32_t offset = 0;
    if (event.site && event.communicator)
        offset = journal_append(trace, TAG_EVENT, &event, sizeof event);
    if (!offset)
        trace->header->dropped++;
    return offset;
}

void recorder_begin(recorder_t *recorder, observation_t *observation)
{
    observation->recording = recorder->recording;
    if (!observation->recording) {
        observation->begin_ns = clock_now();
        return;
    }
    call_origin_t origin;
    origin.native = call_site_find();
    python_site_find(&origin.python);
    bool has_used_cuda = application_has_used_cuda();
    ONC_LOCKED(&lock);
    write_facts(&recorder->report, has_used_cuda);
    observation->set_ups = onc_history.set_ups;
    observation->begin_ns = clock_now();
    observation->site =
        recorder->report.header ? begin_in_report(&recorder->report, observation, &origin) : 0;
    observation->event =
        recorder->trace.header ? begin_in_trace(&recorder->trace, observation, &origin) : 0;
}

static void end_in_report(journal_t *report, const observation_t *observation,
                          const onc_outcome_t *outcome)
{
    tally_record_t empty = {.key = {observation->site, outcome->route, outcome->reason}};
    uint32_t offset = journal_intern(report, TAG_TALLY, &empty, sizeof empty.key, sizeof empty);
    if (!offset) {
        ((site_record_t *)journal_at(report, observation->site))->begun--;
        report->header->dropped++;
        return;
    }
    tally_record_t *tally = journal_at(report, offset);
    tally->calls++;
    tally->bytes += observation->bytes;
    tally->nanoseconds += outcome->nanoseconds;
    tally->errors += outcome->mpi_error != 0;
    tally->waited_ns += observation->waited_ns;
    if (observation->set_ups != onc_history.set_ups) {
        tally->set_up_calls++;
        tally->set_up_ns += outcome->nanoseconds;
    }
}

static void end_in_trace(journal_t *trace, const observation_t *observation,
                         const onc_outcome_t *outcome)
{
    event_record_t *event = journal_at(trace, observation->event);
    event->route = outcome->route;
    event->reason = outcome->reason;
    event->mpi_error = outcome->mpi_error;
    event->end_ns = observation->begin_ns + outcome->nanoseconds;
}

void recorder_end(recorder_t *recorder, const observation_t *observation,
                  const onc_outcome_t *outcome)
{
    if (!observation->recording)
        return;
    ONC_LOCKED(&lock);
    if (observation->recording == recorder->recording) {
        if (observation->site)
            end_in_report(&recorder->report, observation, outcome);
        if (observation->event)
            end_in_trace(&recorder->trace, observation, outcome);
    }
}
