#include "runtime/observe/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    GROWTH_BYTES = 256 * 1024
};

typedef struct {
    tag_t tag;
    size_t size;
    const void *bytes;
    uint32_t offset;
} index_entry_t;

/* Blocks are reserved before they are written: in a mapping, a full disk would be SIGBUS. */
static int grow(journal_t *journal)
{
    if (journal->allocated + GROWTH_BYTES > journal->limit)
        return EFBIG;
    int error = posix_fallocate(journal->descriptor, (off_t)journal->allocated, GROWTH_BYTES);
    if (error) {
        journal->limit = journal->allocated;
        return error;
    }
    /* What is written stays in the file, and need not count as this process's memory. */
    madvise(journal->header, journal->allocated, MADV_DONTNEED);
    journal->allocated += GROWTH_BYTES;
    return 0;
}

int journal_open(journal_t *journal, const char *folder, const char *suffix, size_t limit,
                 const file_header_t *header)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/job%u-rank%d-XXXXXX%s", folder, header->job, header->rank,
                 suffix) >= (int)sizeof path)
        return ENAMETOOLONG;
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return errno;
    journal_t opened = {.descriptor = mkostemps(path, (int)strlen(suffix), O_CLOEXEC),
                        .used = sizeof *header,
                        .limit = limit,
                        .mapped = limit};
    if (opened.descriptor < 0)
        return errno;

    opened.header = mmap(NULL, limit, PROT_READ | PROT_WRITE, MAP_SHARED, opened.descriptor, 0);
    int error = opened.header == MAP_FAILED ? errno : grow(&opened);
    if (error) {
        if (opened.header != MAP_FAILED)
            munmap(opened.header, limit);
        close(opened.descriptor);
        unlink(path);
        return error;
    }
    *opened.header = *header;
    *journal = opened;
    return 0;
}

void journal_close(journal_t *journal)
{
    if (!journal->header)
        return;
    journal->header->finished = 1;
    munmap(journal->header, journal->mapped);
    /* If this fails, the rest of the file is zeros, which readers take for its end. */
    (void)!ftruncate(journal->descriptor, (off_t)journal->used);
    close(journal->descriptor);
    tdestroy(journal->index, free);
    *journal = (journal_t){0};
}

uint32_t journal_append(journal_t *journal, tag_t tag, const void *body, size_t size)
{
    size_t offset = journal->used + sizeof(record_header_t);
    size_t end = offset + (size + 7) / 8 * 8;
    while (end > journal->allocated) {
        if (grow(journal) != 0)
            return 0;
    }
    record_header_t *record = journal_at(journal, journal->used);
    record->size = (uint32_t)size;
    memcpy(record + 1, body, size);
    /* The tag goes last, so that a process killed here leaves no half record. */
    atomic_signal_fence(memory_order_release);
    record->tag = tag;
    journal->used = end;
    return (uint32_t)offset;
}

static int compare_entries(const void *left, const void *right)
{
    const index_entry_t *a = left, *b = right;
    if (a->tag != b->tag)
        return a->tag < b->tag ? -1 : 1;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->bytes, b->bytes, a->size);
}

uint32_t journal_intern(journal_t *journal, tag_t tag, const void *body, size_t key_size,
                        size_t size)
{
    index_entry_t wanted = {.tag = tag, .size = key_size, .bytes = body};
    index_entry_t **found = tfind(&wanted, &journal->index, compare_entries);
    if (found)
        return (*found)->offset;

    uint32_t offset = journal_append(journal, tag, body, size);
    index_entry_t *entry = offset ? malloc(sizeof *entry) : NULL;
    if (entry) {
        *entry = (index_entry_t){tag, key_size, journal_at(journal, offset), offset};
        if (!tsearch(entry, &journal->index, compare_entries))
            free(entry);
    }
    return offset;
}
