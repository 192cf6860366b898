#include "tests/mpi/support/usage.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

long device_bytes_used(void)
{
    size_t unused, total;
    CU(cuMemGetInfo(&unused, &total));
    return (long)(total - unused);
}

static long count_descriptors(void)
{
    long count = 0;
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder, "cannot list /proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Counts the lines that hold the text, and reads the number after it on the last of them. */
static long find_lines(const char *path, const char *text, long *number)
{
    char line[1024];
    long count = 0;
    FILE *file = fopen(path, "r");
    CHECK(file, "cannot read %s", path);
    while (fgets(line, sizeof line, file)) {
        const char *found = strstr(line, text);
        count += found != NULL;
        if (found && number)
            *number = strtol(found + strlen(text), NULL, 10);
    }
    fclose(file);
    return count;
}

usage_t usage_now(void)
{
    struct mallinfo2 heap = mallinfo2();
    long resident_kib = 0;
    find_lines("/proc/self/status", "VmRSS:", &resident_kib);
    return (usage_t){.device = device_bytes_used(),
                     .heap = (long)(heap.uordblks + heap.hblkhd),
                     .resident = resident_kib * (long)KIB,
                     .descriptors = count_descriptors(),
                     .shared_mappings = find_lines("/proc/self/maps", " rw-s ", NULL)};
}
