/* A memfd's name holds its job and device, so /proc alone tells how full a device is, and a
 * killed process leaves nothing behind. */
#include "tests/sim/cuda/memory.h"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAGE_FRESH,
    PAGE_BEING_POISONED,
    PAGE_IN_USE
};

enum {
    NAME_BYTES = 240,
    LARGE_BYTES = 16 << 20
};

static void name_storage(CUdevice device, char name[NAME_BYTES])
{
    char host[HOST_NAME_MAX + 1] = "", group[16];
    gethostname(host, sizeof host);
    snprintf(group, sizeof group, "%d", getpgrp());
    const char *job = getenv("PMIX_NAMESPACE");
    snprintf(name, NAME_BYTES, "simulated-gpu:%.128s:%s:%d:", job ? job : group, host,
             sim_physical_device(device));
}

static int compare_inodes(const void *left, const void *right)
{
    const ino_t a = ((const struct stat *)left)->st_ino, b = ((const struct stat *)right)->st_ino;
    return (a > b) - (a < b);
}

size_t sim_storage_used(CUdevice device)
{
    char name[NAME_BYTES];
    name_storage(device, name);
    glob_t links = {0};
    glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links);
    struct stat *files = onc_sim_calloc(links.gl_pathc * sizeof *files);
    size_t count = 0, used = 0;
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[2 * NAME_BYTES] = "";
        count += readlink(links.gl_pathv[i], target, sizeof target - 1) > 0 &&
                 strstr(target, name) && stat(links.gl_pathv[i], &files[count]) == 0;
    }
    qsort(files, count, sizeof *files, compare_inodes);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || files[i].st_ino != files[i - 1].st_ino) {
            used += (size_t)files[i].st_size / (PAGE_BYTES + 1) * PAGE_BYTES;
        }
    }
    free(files);
    globfree(&links);
    return used;
}

/* Reading /proc is slow, so small requests skip it unless memory is likely to be short. */
bool sim_storage_fits(CUdevice device, size_t bytes)
{
    const size_t total = sim_device_bytes();
    const bool roomy = !getenv("ONC_SIM_MEMORY_MIB") && sim_counter(SIM_DEVICE_BYTES) < total / 2;
    return (roomy && bytes < LARGE_BYTES) || sim_storage_used(device) + bytes <= total;
}

/* The last number in the file's name. */
static int card_of(int descriptor)
{
    char path[64], name[2 * NAME_BYTES] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    char *end = readlink(path, name, sizeof name - 1) > 0 ? strrchr(name, ':') : NULL;
    const char *start = end ? memrchr(name, ':', (size_t)(end - name)) : NULL;
    return start ? (int)strtol(start + 1, NULL, 10) : 0;
}

/* Closes the descriptor on failure. */
static CUresult adopt(int descriptor, CUdevice device, size_t bytes, storage_t **storage)
{
    struct stat file;
    void *states = MAP_FAILED;
    if (fstat(descriptor, &file) == 0) {
        states = mmap(NULL, bytes / PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor,
                      (off_t)bytes);
    }
    if (states == MAP_FAILED) {
        close(descriptor);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *storage = onc_sim_calloc(sizeof **storage);
    **storage = (storage_t){1,     descriptor, file.st_ino,        device, false, false,
                            bytes, states,     card_of(descriptor)};
    return CUDA_SUCCESS;
}

CUresult sim_storage_create(CUdevice device, size_t bytes, storage_t **storage)
{
    REQUIRE(bytes <= sim_device_bytes(), CUDA_ERROR_OUT_OF_MEMORY);
    bytes = roundup(bytes, PAGE_BYTES);
    REQUIRE(sim_storage_fits(device, bytes), CUDA_ERROR_OUT_OF_MEMORY);
    char name[NAME_BYTES];
    name_storage(device, name);
    const int descriptor = memfd_create(name, MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, (off_t)(bytes + bytes / PAGE_BYTES)) != 0) {
        onc_sim_abort("cannot make a file for device memory: %m");
    }
    return adopt(descriptor, device, bytes, storage);
}

CUresult sim_storage_open(pid_t owner, const storage_t *theirs, storage_t **storage)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", owner, theirs->descriptor);
    /* If the memory was freed, the descriptor may be anything by now: look before opening. */
    struct stat file;
    REQUIRE_VALUE(stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_ino == theirs->inode);
    const int descriptor = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE_VALUE(descriptor >= 0);
    TRY(adopt(descriptor, sim_current()->device, theirs->bytes, storage));
    if ((*storage)->inode != theirs->inode) {
        sim_storage_release(*storage);
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult sim_storage_import(int descriptor, storage_t **storage)
{
    struct stat file;
    REQUIRE_VALUE(fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0 &&
                  file.st_size % (PAGE_BYTES + 1) == 0);
    return adopt(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), sim_current()->device,
                 (size_t)file.st_size / (PAGE_BYTES + 1) * PAGE_BYTES, storage);
}

void sim_storage_release(storage_t *storage)
{
    if (--storage->references == 0) {
        munmap(storage->page_states, storage->bytes / PAGE_BYTES);
        close(storage->descriptor);
        free(storage);
    }
}

void sim_storage_touch(storage_t *storage, size_t page, void *bytes)
{
    atomic_uchar *state = &storage->page_states[page];
    unsigned char expected = PAGE_FRESH;
    if (atomic_compare_exchange_strong(state, &expected, PAGE_BEING_POISONED)) {
        memset(bytes, SIM_POISON_BYTE, PAGE_BYTES);
        *state = PAGE_IN_USE;
    }
    while (*state != PAGE_IN_USE) {
        sched_yield();
    }
}
