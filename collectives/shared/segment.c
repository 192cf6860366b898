#include "collectives/shared/segment.h"

#include "collectives/core/compat.h"

#include "opal/constants.h"
#include "opal/mca/shmem/base/base.h"
#include COMPAT_PMIX_HEADER

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

static const uint64_t magic = UINT64_C(0x6c63636e69706d6f);
/* Raise the number with any change to what segments hold. */
static const uint64_t version = (UINT64_C(2) << 32) + sizeof(segment_t);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static peer_t *_Atomic own;
static peer_t *peers;
static uint64_t process;

uint64_t segment_process(void)
{
    pthread_mutex_lock(&lock);
    while (process == 0 && getrandom(&process, sizeof process, 0) < 0) {
    }
    uint64_t known = process;
    pthread_mutex_unlock(&lock);
    return known;
}

static peer_t *create_own(uint64_t id)
{
    char path[SEGMENT_PATH_BYTES];
    (void)snprintf(path, sizeof path, "/dev/shm/ompi-nccl.%016" PRIx64, id);
    /* The launcher removes the file even if this process is killed. */
    COMPAT_REMOVE_AT_JOB_END(path);
    peer_t *peer = calloc(1, sizeof *peer);
    if (peer == NULL ||
        opal_shmem_segment_create(&peer->descriptor, path, sizeof(segment_t)) != OPAL_SUCCESS) {
        free(peer);
        return NULL;
    }
    peer->process = id;
    peer->segment = opal_shmem_segment_attach(&peer->descriptor);
    peer->segment->magic = magic;
    peer->segment->version = version;
    sem_init(&peer->segment->wake_reaper, 1, 0);
    return peer;
}

peer_t *segment_own(void)
{
    if (own == NULL) {
        uint64_t id = segment_process();
        pthread_mutex_lock(&lock);
        own = own != NULL ? own : create_own(id);
        pthread_mutex_unlock(&lock);
    }
    return own;
}

void segment_name(segment_name_t *name)
{
    name->process = own->process;
    memcpy(name->descriptor, &own->descriptor, sizeof name->descriptor);
}

static peer_t *add_peer(const segment_name_t *name)
{
    peer_t *peer = calloc(1, sizeof *peer);
    if (peer == NULL) {
        return NULL;
    }
    memcpy(&peer->descriptor, name->descriptor, sizeof name->descriptor);
    /* OPAL takes an equal pid for the creator, but containers may repeat pids. */
    peer->descriptor.seg_cpid = 0;
    peer->segment = opal_shmem_segment_attach(&peer->descriptor);
    if (peer->segment != NULL && peer->segment->magic == magic &&
        peer->segment->version == version) {
        peer->process = name->process;
        peer->next = peers;
        peers = peer;
        return peer;
    }
    if (peer->segment != NULL) {
        opal_shmem_segment_detach(&peer->descriptor);
    }
    free(peer);
    return NULL;
}

peer_t *segment_attach(const segment_name_t *name)
{
    pthread_mutex_lock(&lock);
    peer_t *peer = name->process == process ? own : peers;
    while (peer != NULL && peer->process != name->process) {
        peer = peer->next;
    }
    peer = peer != NULL ? peer : add_peer(name);
    pthread_mutex_unlock(&lock);
    return peer;
}

void segment_wake_peers(void)
{
    pthread_mutex_lock(&lock);
    for (peer_t *peer = peers; peer != NULL; peer = peer->next) {
        sem_post(&peer->segment->wake_reaper);
    }
    pthread_mutex_unlock(&lock);
}

void segment_stop(void)
{
    if (own != NULL) {
        opal_shmem_unlink(&own->descriptor);
        own->next = peers;
        peers = own;
        own = NULL;
    }
    while (peers != NULL) {
        peer_t *peer = peers;
        peers = peer->next;
        opal_shmem_segment_detach(&peer->descriptor);
        free(peer);
    }
    process = 0;
}
