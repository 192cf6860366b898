/* The layout of a rank's .report and .trace files; tools/ompi_nccl/records.py reads them.
 * A header is followed by records, which refer to one another by the offset of their body. */
#ifndef ONC_RUNTIME_OBSERVE_RECORDS_H
#define ONC_RUNTIME_OBSERVE_RECORDS_H

#include <stdint.h>

#define RECORDS_MAGIC "ompinccl"
#define RECORDS_VERSION 3

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t job;
    int32_t rank;
    int32_t job_size;  /* 0 if the launcher does not say */
    uint64_t finished; /* stays 0 if the process never ends MPI */
    uint64_t dropped;  /* calls for which the file had no room */
    int64_t epoch_ns;  /* added to a time in this file, gives the time since 1970 */
    uint64_t opened_ns;
    char host[64];
    char program[64];
} file_header_t;

typedef enum {
    TAG_END,
    TAG_TEXT, /* bytes, with no terminator */
    TAG_WORD,
    TAG_SITE,
    TAG_TALLY,
    TAG_EVENT,
    TAG_FACT /* a fact_t, as a uint32_t; from version 3 */
} tag_t;

/* The body follows, padded to 8 bytes. */
typedef struct {
    uint32_t tag;
    uint32_t size;
} record_header_t;

typedef enum {
    TABLE_FORM,
    TABLE_CALL, /* indexed by kind * the number of forms + form */
    TABLE_ROUTE,
    TABLE_REASON,
    TABLE_REMEDY
} word_table_t;

/* Each file spells out the vocabulary, so that its reader needs no copy. */
typedef struct {
    uint32_t table, index, text;
} word_record_t;

/* What is true of the whole process. */
typedef enum {
    FACT_USED_CUDA,
    FACT_MET_DEVICE_BUFFER
} fact_t;

/* A line of Python, or zeros. */
typedef struct {
    uint32_t file, function, number;
} line_record_t;

typedef struct {
    struct {
        uint64_t address;
        uint32_t object;
        uint16_t kind, form;
        line_record_t own, library; /* as in python_site_t; from version 3 */
    } key;
    uint64_t begun;
} site_record_t;

typedef struct {
    struct {
        uint32_t site;
        uint16_t route, reason;
    } key;
    uint64_t calls, bytes, nanoseconds, errors;
    uint64_t waited_ns;               /* from version 2 */
    uint64_t set_up_calls, set_up_ns; /* those of the calls that saw set-up; from version 3 */
} tally_record_t;

typedef struct {
    uint64_t begin_ns;
    uint64_t end_ns; /* 0 until the call ends */
    uint64_t bytes;
    uint32_t site, communicator;
    uint16_t route, reason;
    int32_t mpi_error;
} event_record_t;

#endif
