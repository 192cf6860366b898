#include "component/rendezvous.h"

#include "runtime/util/clock.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    CPUSET_WORDS = 128,
    POLL_US = 500
};

typedef struct {
    long rank;
    unsigned long cpuset[CPUSET_WORDS];
} binding_record_t;

static bool read_cpusets(const onc_rendezvous_t *rendezvous, int file,
                         const hwloc_cpuset_t *cpusets)
{
    static const binding_record_t timed_out = {.rank = -1};
    uint64_t deadline = clock_now() + (uint64_t)rendezvous->timeout_ms * MILLISECOND;
    binding_record_t record;
    for (off_t heard = 0; heard < rendezvous->ranks; heard++) {
        /* After a time-out it reads on, since the missing records may have got in first. */
        while (pread(file, &record, sizeof record, heard * (off_t)sizeof record) != sizeof record) {
            if (clock_now() < deadline) {
                usleep(POLL_US);
            } else if (deadline == 0 || write(file, &timed_out, sizeof record) != sizeof record) {
                return false;
            } else {
                deadline = 0;
            }
        }
        if (record.rank < 0 || record.rank >= rendezvous->ranks) {
            return false;
        }
        hwloc_bitmap_from_ulongs(cpusets[record.rank], CPUSET_WORDS, record.cpuset);
    }
    return true;
}

bool onc_exchange_cpusets(const onc_rendezvous_t *rendezvous, const hwloc_cpuset_t *cpusets)
{
    int file = open(rendezvous->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0) {
        return false;
    }
    binding_record_t own = {.rank = rendezvous->rank};
    hwloc_bitmap_to_ulongs(cpusets[own.rank], CPUSET_WORDS, own.cpuset);
    bool known = write(file, &own, sizeof own) == sizeof own &&
                 !hwloc_bitmap_iszero(cpusets[own.rank]) && read_cpusets(rendezvous, file, cpusets);
    close(file);
    return known;
}
