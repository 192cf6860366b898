#include "collectives/agree/roll.h"

#include "collectives/agree/detached.h"
#include "collectives/agree/peers.h"
#include "collectives/call/topology.h"

#include <stdlib.h>
#include <unistd.h>

/* A tally counts the call, and below that the rounds that the rank has finished in it. */
enum {
    ROUND_BITS = 8,
    ON_HOST = (1 << ROUND_BITS) - 1 /* in place of the rounds: this rank is there, or another */
};

typedef struct {
    segment_name_t segment;
    uint64_t serial; /* 0 if the rank has no tally */
    int index;
} introduction_t;

_Static_assert(sizeof(introduction_t) <= LARGEST_DETACHED, "nobody may be waiting for it");

typedef struct {
    struct roll_sources *all;
    atomic_bool heard, lost;
    introduction_t introduction;
    const tally_t *tally;
} roll_source_t;

/* The channel may close before the introductions have come, so each of those owns this too. */
typedef struct roll_sources {
    atomic_int owners;
    roll_source_t by_round[];
} roll_sources_t;

bool roll_is_possible(roll_t *roll, ompi_communicator_t *comm)
{
    if (!roll->surveyed) {
        roll->surveyed = true;
        roll->possible = topology_is_on_node(comm);
        for (int rank = 0; roll->possible && rank < ompi_comm_size(comm); rank++) {
            roll->possible = peer_shares_memory(comm, rank);
        }
    }
    return roll->possible;
}

static void release_sources(roll_sources_t *sources)
{
    if (sources != NULL && --sources->owners == 0) {
        free(sources);
    }
}

static void take_introduction(void *context, const void *message)
{
    roll_source_t *source = context;
    if (message != NULL) {
        memcpy(&source->introduction, message, sizeof source->introduction);
    }
    /* Now, since systemd may remove a user's files from /dev/shm while the job runs. */
    if (source->introduction.serial != 0) {
        onc_segment_attach(&source->introduction.segment);
    }
    source->lost = message == NULL;
    source->heard = true;
    release_sources(source->all);
}

/* Tallies are indexed by the communicator's Fortran handle, which is unique while it lives. */
static void take_tally(roll_t *roll, int handle, introduction_t *own)
{
    static _Atomic uint64_t last_serial;
    const peer_t *self = handle >= 0 && handle < TALLIES ? onc_segment_own() : NULL;
    if (self == NULL || !onc_segment_reserve(&self->segment->tallies[handle], sizeof(tally_t))) {
        return;
    }
    onc_segment_name(&own->segment);
    if (access(own->segment.path, F_OK) != 0) {
        return;
    }
    roll->tally = &self->segment->tallies[handle];
    roll->tally->serial = own->serial = roll->serial = ++last_serial;
    roll->tally->count = 0;
    own->index = handle;
}

static void introduce(roll_t *roll, ompi_communicator_t *comm, int tag)
{
    int rank = ompi_comm_rank(comm);
    int size = ompi_comm_size(comm);
    int rounds = 0;
    while (1 << rounds < size) {
        rounds++;
    }
    introduction_t own;
    memset(&own, 0, sizeof own);
    roll_sources_t *sources = roll->sources =
        calloc(1, sizeof *sources + (size_t)rounds * sizeof(roll_source_t));
    if (sources != NULL) {
        sources->owners = 1 + rounds;
        take_tally(roll, comm->c_f_to_c_index, &own);
    }
    for (int round = 0; round < rounds; round++) {
        int from = (rank + (1 << round)) % size;
        detached_send(&own, sizeof own, (rank - (1 << round) + size) % size, tag, comm);
        if (sources != NULL) {
            sources->by_round[round].all = sources;
            detached_receive_for(take_introduction, &sources->by_round[round], from, tag, comm);
        } else {
            detached_receive(from, tag, comm);
        }
    }
    roll->introduced = true;
}

static void write_tally(const roll_t *roll, uint64_t call, int rounds)
{
    if (roll->tally != NULL) {
        atomic_store_explicit(&roll->tally->count, call << ROUND_BITS | (uint64_t)rounds,
                              memory_order_release);
    }
}

void roll_answer(roll_t *roll, ompi_communicator_t *comm, int tag, uint64_t call, bool on_device)
{
    if (!roll->introduced) {
        introduce(roll, comm, tag);
    }
    roll->call = on_device ? call : 0;
    roll->round = 0;
    write_tally(roll, call, on_device ? 0 : ON_HOST);
}

/*
 * If all had device buffers, the source would wait for this rank in the agreement that follows. So
 * one that has gone further, or has freed the communicator or ended, knows of host buffers.
 */
static roll_result_t hear(const roll_t *roll, roll_source_t *source)
{
    const introduction_t *introduction = &source->introduction;
    if (!source->heard || source->lost) {
        return source->lost ? ROLL_UNREADABLE : ROLL_PENDING;
    }
    if (introduction->serial == 0) {
        return ROLL_SOME_ON_HOST;
    }
    if (source->tally == NULL) {
        const peer_t *peer = onc_segment_attach(&introduction->segment);
        if (peer == NULL) {
            return access(introduction->segment.path, F_OK) == 0 ? ROLL_UNREADABLE
                                                                 : ROLL_SOME_ON_HOST;
        }
        source->tally = &peer->segment->tallies[introduction->index];
    }
    /* Read first: the count is this communicator's if the serial is still there afterwards. */
    uint64_t counted = source->tally->count;
    uint64_t start = roll->call << ROUND_BITS;
    if (source->tally->serial != introduction->serial || counted >= start + ON_HOST) {
        return ROLL_SOME_ON_HOST;
    }
    return counted >= start + (uint64_t)roll->round ? ROLL_ALL_ON_DEVICE : ROLL_PENDING;
}

roll_result_t roll_test(roll_t *roll, ompi_communicator_t *comm)
{
    roll_result_t result = roll->tally != NULL ? ROLL_ALL_ON_DEVICE : ROLL_SOME_ON_HOST;
    while (result == ROLL_ALL_ON_DEVICE && 1 << roll->round < ompi_comm_size(comm)) {
        result = hear(roll, &roll->sources->by_round[roll->round]);
        if (result == ROLL_ALL_ON_DEVICE) {
            write_tally(roll, roll->call, ++roll->round);
        }
    }
    if (result == ROLL_SOME_ON_HOST) {
        write_tally(roll, roll->call, ON_HOST);
    }
    roll->call = result == ROLL_PENDING ? roll->call : 0;
    return result;
}

void roll_close(roll_t *roll)
{
    if (roll->tally != NULL) {
        atomic_compare_exchange_strong(&roll->tally->serial, &roll->serial, 0);
    }
    release_sources(roll->sources);
    *roll = (roll_t){0};
}
