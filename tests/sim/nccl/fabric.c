#include "tests/sim/nccl/fabric.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PATH_PREFIX P_tmpdir "/simulated-nccl-"

enum {
    SMALLEST_MAILBOX = 16 << 10,
    LARGEST_MAILBOX = 1 << 20,
    ALL_MAILBOXES = 64 << 20,
    /* Some news, such as a context's error, rings no doorbell. */
    LONGEST_SLEEP_NS = 10 * 1000 * 1000
};

ncclResult_t fabric_name(ncclUniqueId *id)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random) {
        return ncclSystemError;
    }
    *id = (ncclUniqueId){0};
    snprintf(id->internal, sizeof id->internal, PATH_PREFIX "%016" PRIx64, random);
    return ncclSuccess;
}

static size_t roster_bytes(const fabric_t *fabric)
{
    return roundup(sizeof(roster_t) + (size_t)fabric->ranks * sizeof(member_t), SMALLEST_MAILBOX);
}

static ncclResult_t map_file(fabric_t *fabric)
{
    const size_t pairs = (size_t)fabric->ranks * (size_t)fabric->ranks;
    fabric->mailbox_bytes = MIN(roundup(ALL_MAILBOXES / pairs, SMALLEST_MAILBOX), LARGEST_MAILBOX);
    fabric->file_bytes = roster_bytes(fabric) + pairs * fabric->mailbox_bytes;
    const int file = open(fabric->id.internal, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0) {
        onc_sim_say("cannot open %s: %m", fabric->id.internal);
        return ncclSystemError;
    }
    /* Unlike ftruncate, a write past the end never shrinks what another rank has mapped. */
    void *mapped = MAP_FAILED;
    if (pwrite(file, "", 1, (off_t)fabric->file_bytes) == 1) {
        mapped = mmap(NULL, fabric->file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    close(file);
    if (mapped == MAP_FAILED) {
        return ncclSystemError;
    }
    madvise(mapped, fabric->file_bytes, MADV_RANDOM); /* read-ahead would fill the holes */
    fabric->roster = mapped;
    return ncclSuccess;
}

/* NCCL reads it once. */
static bool has_p2p_off(void)
{
    static atomic_int off = -1;
    if (off < 0) {
        const char *text = getenv("NCCL_P2P_DISABLE");
        off = text && strcmp(text, "1") == 0;
    }
    return off;
}

static void introduce(const fabric_t *fabric, CUuuid uuid)
{
    int ranks = 0;
    if (!atomic_compare_exchange_strong(&fabric->roster->ranks, &ranks, fabric->ranks) &&
        ranks != fabric->ranks) {
        onc_sim_abort("NCCL ranks disagree on their number: %d and %d", ranks, fabric->ranks);
    }
    member_t *self = &fabric->roster->members[fabric->rank];
    if (self->host[0]) {
        onc_sim_abort("two processes joined an NCCL communicator as rank %d", fabric->rank);
    }
    self->uuid = uuid;
    const char *faults = getenv("ONC_SIM_FAIL");
    const bool goes_astray = faults && strstr(faults, "peerAccess");
    self->has_bad_p2p = (getenv("ONC_SIM_CGROUP") || goes_astray) && !has_p2p_off();
    const char *host = getenv("NCCL_HOSTID");
    if (host) {
        snprintf(self->host, sizeof self->host, "=%s", host);
    } else {
        gethostname(self->host, sizeof self->host);
    }
}

ncclResult_t fabric_join(fabric_t *fabric, CUuuid uuid)
{
    const char *path = fabric->id.internal;
    if (strncmp(path, PATH_PREFIX, strlen(PATH_PREFIX)) != 0 || path[sizeof fabric->id - 1]) {
        onc_sim_abort("an NCCL unique id did not come from ncclGetUniqueId");
    }
    const ncclResult_t result = map_file(fabric);
    if (result != ncclSuccess) {
        return result;
    }
    introduce(fabric, uuid);
    if (++fabric->roster->joined == fabric->ranks) {
        unlink(path);
        fabric_ring_all(fabric);
    }
    return ncclSuccess;
}

bool fabric_same_host(const fabric_t *fabric, int one, int other)
{
    return strcmp(fabric->roster->members[one].host, fabric->roster->members[other].host) == 0;
}

ncclResult_t fabric_state(const fabric_t *fabric)
{
    if (fabric->roster->joined < fabric->ranks) {
        return ncclInProgress;
    }
    const member_t *members = fabric->roster->members;
    for (int one = 0; one < fabric->ranks; one++) {
        for (int other = 0; other < one; other++) {
            if (fabric_same_host(fabric, one, other) &&
                memcmp(&members[one].uuid, &members[other].uuid, sizeof(CUuuid)) == 0) {
                return ncclInvalidUsage;
            }
        }
    }
    return ncclSuccess;
}

void fabric_leave(fabric_t *fabric)
{
    if (!fabric->roster) {
        return;
    }
    if (fabric->roster->joined < fabric->ranks) {
        unlink(fabric->id.internal);
    }
    fabric->roster->members[fabric->rank].left = true;
    munmap(fabric->roster, fabric->file_bytes);
}

mailbox_t *fabric_mailbox(const fabric_t *fabric, int from, int to)
{
    const size_t index = (size_t)from * (size_t)fabric->ranks + (size_t)to;
    return (void *)((char *)fabric->roster + roster_bytes(fabric) + index * fabric->mailbox_bytes);
}

size_t fabric_capacity(const fabric_t *fabric)
{
    return fabric->mailbox_bytes - sizeof(mailbox_t);
}

unsigned fabric_doorbell(const fabric_t *fabric)
{
    return fabric->roster->members[fabric->rank].doorbell;
}

void fabric_sleep(const fabric_t *fabric, unsigned doorbell)
{
    const struct timespec longest = {0, LONGEST_SLEEP_NS};
    syscall(SYS_futex, &fabric->roster->members[fabric->rank].doorbell, FUTEX_WAIT, doorbell,
            &longest);
}

void fabric_ring(const fabric_t *fabric, int rank)
{
    atomic_uint *doorbell = &fabric->roster->members[rank].doorbell;
    ++*doorbell;
    syscall(SYS_futex, doorbell, FUTEX_WAKE, INT_MAX);
}

void fabric_ring_all(const fabric_t *fabric)
{
    for (int rank = 0; rank < fabric->ranks; rank++) {
        fabric_ring(fabric, rank);
    }
}
