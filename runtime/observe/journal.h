/* A file of records, written through a mapping so that it outlives a crash. Not thread-safe. */
#ifndef ONC_RUNTIME_OBSERVE_JOURNAL_H
#define ONC_RUNTIME_OBSERVE_JOURNAL_H

#include "runtime/observe/records.h"

#include <stddef.h>

typedef struct {
    file_header_t *header; /* NULL while closed */
    int descriptor;
    size_t used, allocated, limit, mapped;
    void *index; /* a tsearch tree of what journal_intern made */
} journal_t;

/* Makes a new file in `folder` that grows to at most `limit` bytes. Returns 0 or an errno. */
int journal_open(journal_t *journal, const char *folder, const char *suffix, size_t limit,
                 const file_header_t *header);
void journal_close(journal_t *journal);

/* Both return the offset of the record's body, or 0 if there is no room for it. */
uint32_t journal_append(journal_t *journal, tag_t tag, const void *body, size_t size);

/* Finds the record that starts with the same `key_size` bytes as `body`, or else appends it. */
uint32_t journal_intern(journal_t *journal, tag_t tag, const void *body, size_t key_size,
                        size_t size);

static inline void *journal_at(const journal_t *journal, size_t offset)
{
    return (char *)journal->header + offset;
}

#endif
