/* OPAL's shmem framework is not used: it keeps no file descriptor with which to reserve pages. */
#include "runtime/shm/segment.h"

#include "compat/version.h"
#include "runtime/cuda/hooks.h"
#include "runtime/util/hash.h"

#include "ompi/proc/proc.h"
#include COMPAT_PMIX_HEADER

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The headers of older kernels lack these, and the calls then fail. */
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_open 434
#define SYS_pidfd_getfd 438
#endif

static const uint64_t magic = UINT64_C(0x6c63636e69706d6f);
/* Raise the number with any change to what segments hold. */
static const uint64_t version = (UINT64_C(8) << 32) + sizeof(segment_t);

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_SEGMENTS);
static peer_t *_Atomic own;
static peer_t *_Atomic peers;
static uint64_t process;
static struct {
    int descriptor;
    bool named;
    char path[SEGMENT_PATH_BYTES];
} own_file;

uint64_t onc_segment_process(void)
{
    ONC_LOCKED(&lock);
    while (process == 0 && getrandom(&process, sizeof process, 0) < 0) {
    }
    return process;
}

uint64_t onc_segment_domain(void)
{
    struct stat folder;
    if (stat("/dev/shm", &folder) != 0) {
        return 0;
    }
    const uint64_t facts[] = {folder.st_dev, folder.st_ino, geteuid(), version};
    return hash_more(HASH_START, facts, sizeof facts) | 1;
}

static bool reserve_in_file(size_t offset, size_t bytes)
{
    int error = EINTR;
    while (error == EINTR) {
        error = posix_fallocate(own_file.descriptor, (off_t)offset, (off_t)bytes);
    }
    return error == 0;
}

bool onc_segment_reserve(const void *start, size_t bytes)
{
    return reserve_in_file((size_t)((const char *)start - (char *)own->segment), bytes);
}

static peer_t *map_file(int descriptor, uint64_t id)
{
    peer_t *peer = calloc(1, sizeof *peer);
    if (peer == NULL) {
        return NULL;
    }
    peer->process = id;
    peer->segment =
        mmap(NULL, sizeof(segment_t), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (peer->segment == MAP_FAILED) {
        free(peer);
        return NULL;
    }
    return peer;
}

static void unmap_file(peer_t *peer)
{
    munmap(peer->segment, sizeof(segment_t));
    free(peer);
}

/*
 * The launcher removes the file even if this process is killed. A job of one process may have no
 * launcher, so its file loses its name at once. Processes that it spawns find it through /proc.
 */
static bool open_own_file(uint64_t id)
{
    char *path = own_file.path;
    (void)snprintf(path, SEGMENT_PATH_BYTES, "/dev/shm/ompi-nccl.%016" PRIx64, id);
    own_file.named = ompi_proc_world_size() > 1;
    if (own_file.named) {
        COMPAT_REMOVE_AT_JOB_END(path);
    }
    own_file.descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (own_file.descriptor >= 0 && !own_file.named) {
        unlink(path);
        (void)snprintf(path, SEGMENT_PATH_BYTES, "/proc/%d/fd/%d", getpid(), own_file.descriptor);
    }
    return own_file.descriptor >= 0;
}

static void close_own_file(void)
{
    if (own_file.named) {
        unlink(own_file.path);
    }
    close(own_file.descriptor);
}

static ino_t pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

/* In another namespace, the peer's process id would name some other process. */
int segment_borrow_file(const peer_t *peer, int file)
{
    const segment_t *segment = peer->segment;
    if (segment->pid_namespace == 0 || segment->pid_namespace != pid_namespace()) {
        return -1;
    }
    int owner = (int)syscall(SYS_pidfd_open, segment->pid, 0);
    if (owner < 0) {
        return -1;
    }
    int copy = (int)syscall(SYS_pidfd_getfd, owner, file, 0);
    close(owner);
    return copy;
}

/* Tells the peer if we cannot copy its file descriptors, before it exports memory by one. */
static void test_file_sharing(const peer_t *peer)
{
    int copy = segment_borrow_file(peer, peer->segment->own_file);
    if (copy >= 0) {
        close(copy);
    } else {
        peer->segment->cannot_share_files = true;
    }
}

static peer_t *create_own(uint64_t id)
{
    if (!open_own_file(id)) {
        return NULL;
    }
    bool has_room = ftruncate(own_file.descriptor, sizeof(segment_t)) == 0 &&
                    reserve_in_file(0, offsetof(segment_t, arena));
    peer_t *peer = has_room ? map_file(own_file.descriptor, id) : NULL;
    if (peer == NULL) {
        close_own_file();
        return NULL;
    }
    peer->segment->magic = magic;
    peer->segment->version = version;
    peer->segment->process = id;
    peer->segment->pid = getpid();
    peer->segment->pid_namespace = pid_namespace();
    peer->segment->own_file = own_file.descriptor;
    sem_init(&peer->segment->wake_background, 1, 0);
    return peer;
}

bool segment_spans_gpus(void)
{
    const peer_t *known = own;
    return known != NULL && known->segment->spans_gpus;
}

peer_t *onc_segment_own(void)
{
    if (own == NULL) {
        uint64_t id = onc_segment_process();
        ONC_LOCKED(&lock);
        own = own != NULL ? own : create_own(id);
        segment_publish_side_work();
    }
    return own;
}

void onc_segment_name(segment_name_t *name)
{
    name->process = own->process;
    memcpy(name->path, own_file.path, sizeof name->path);
}

/* In another container, the same path may be missing or may name some other file. */
static peer_t *add_peer(const segment_name_t *name)
{
    struct stat status;
    bool plausible = stat(name->path, &status) == 0 && status.st_size == sizeof(segment_t);
    int descriptor = plausible ? open(name->path, O_RDWR | O_CLOEXEC) : -1;
    if (descriptor < 0) {
        return NULL;
    }
    peer_t *peer = map_file(descriptor, name->process);
    close(descriptor);
    if (peer == NULL) {
        return NULL;
    }
    const segment_t *segment = peer->segment;
    if (segment->magic != magic || segment->version != version ||
        segment->process != name->process) {
        unmap_file(peer);
        return NULL;
    }
    test_file_sharing(peer);
    peer->withdrawals_seen = segment->withdrawals;
    peer->next = peers;
    peers = peer;
    return peer;
}

peer_t *onc_segment_attach(const segment_name_t *name)
{
    ONC_LOCKED(&lock);
    peer_t *peer = name->process == process ? own : peers;
    while (peer != NULL && peer->process != name->process) {
        peer = peer->next;
    }
    return peer != NULL ? peer : add_peer(name);
}

peer_t *segment_peers(void)
{
    return peers;
}

const peer_t *segment_own_if_any(void)
{
    return own;
}

bool segment_introduce(peer_t *peer)
{
    if (peer->knows_us) {
        return true;
    }
    int index = peer->segment->importer_count++;
    if (index >= MOST_IMPORTERS || onc_segment_own() == NULL) {
        return false;
    }
    onc_segment_name(&peer->segment->importers[index].name);
    peer->segment->importers[index].is_written = true;
    peer->knows_us = true;
    return true;
}

static void wake(segment_t *segment, uint64_t memory_wanted_until)
{
    if (memory_wanted_until != 0) {
        segment->memory_wanted_until = memory_wanted_until;
    }
    sem_post(&segment->wake_background);
}

void segment_wake_all(uint64_t memory_wanted_until)
{
    if (own == NULL) {
        return;
    }
    for (int i = 0; i < MIN(own->segment->importer_count, MOST_IMPORTERS); i++) {
        importer_t *importer = &own->segment->importers[i];
        if (importer->is_written && onc_segment_attach(&importer->name) != NULL) {
            importer->is_written = false;
        }
    }
    wake(own->segment, memory_wanted_until);
    for (peer_t *peer = peers; peer != NULL; peer = peer->next) {
        wake(peer->segment, memory_wanted_until);
    }
}

/* Whichever of two threads stores last has seen the other's change, or looks again. */
void segment_publish_side_work(void)
{
    for (bool is_current = own == NULL; !is_current;) {
        bool has_side_work = onc_application.has_side_work;
        own->segment->has_side_work = has_side_work;
        is_current = onc_application.has_side_work == has_side_work;
    }
}

void segment_stop(void)
{
    if (own != NULL) {
        close_own_file();
        own->next = peers;
        peers = own;
        own = NULL;
    }
    while (peers != NULL) {
        peer_t *peer = peers;
        peers = peer->next;
        unmap_file(peer);
    }
    process = 0;
}
