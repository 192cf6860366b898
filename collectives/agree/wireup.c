#include "collectives/agree/wireup.h"

#include "collectives/call/topology.h"
#include "runtime/kernels/arguments.h"

#include <stdlib.h>
#include <sys/param.h>

/* What each rank tells all the others. */
typedef struct {
    place_t place;
    uint64_t channel_id;
    control_address_t control;
    int mailbox_unit;
    int neighbors;
} record_t;

bool wireup_begin(channel_t *channel, onc_gpu_t *gpu)
{
    static _Atomic uint64_t channels;
    agreement_t *agreement = &channel->agreement;
    channel->leader_decides = false;
    channel->route_memory = 0;
    channel->gpu = NULL;
    control_close(&channel->control);
    node_close(&channel->node);
    shm_agreement_close(&agreement->shm);
    team_free(&channel->team);

    record_t own;
    memset(&own, 0, sizeof own);
    own.place = place_of(gpu);
    own.channel_id = onc_segment_process() + channels++;
    control_allocate(&channel->control, gpu, &own.control);
    own.neighbors = MAX(topology_degree(agreement->exchange.comm, TOWARDS_SOURCES),
                        topology_degree(agreement->exchange.comm, TOWARDS_DESTINATIONS));
    own.mailbox_unit = -1;
    if (settings.vote_in_memory && own.control.unit >= 0) {
        own.mailbox_unit =
            shm_agreement_allocate(&agreement->shm, ompi_comm_size(agreement->exchange.comm));
    }
    return exchange_begin(&agreement->exchange, &own, sizeof own, NULL);
}

static const record_t *record_of(const channel_t *channel, int rank)
{
    return exchange_gathered(&channel->agreement.exchange, rank);
}

static bool build_team(channel_t *channel)
{
    ompi_communicator_t *comm = channel->agreement.exchange.comm;
    int size = ompi_comm_size(comm);
    place_t *places = calloc((size_t)size, sizeof *places);
    for (int rank = 0; places != NULL && rank < size; rank++) {
        places[rank] = record_of(channel, rank)->place;
    }
    bool built = places != NULL && team_build(&channel->team, places, size, ompi_comm_rank(comm));
    free(places);
    for (int rank = 0; built && rank < size; rank++) {
        cards_note(&channel->team.other_cards, &record_of(channel, ompi_comm_rank(comm))->place,
                   &record_of(channel, rank)->place, &record_of(channel, rank)->control.segment);
        channel->team.most_neighbors =
            MAX(channel->team.most_neighbors, record_of(channel, rank)->neighbors);
    }
    return built;
}

static bool may_take_peer_route(const channel_t *channel)
{
    const team_t *team = &channel->team;
    bool forced = settings.route == FORCE_PEER;
    bool wanted =
        settings.route == FORCE_NOTHING && settings.peer_max_bytes > 0 && team->groups > 1;
    bool possible = (forced || wanted) && team->size > 1 && team->size <= MOST_RANKS_PER_GPU;
    const record_t *first = record_of(channel, 0);
    for (int rank = 0; possible && rank < team->size; rank++) {
        const record_t *other = record_of(channel, rank);
        possible =
            places_share_node(&other->place, &first->place) && (forced || other->mailbox_unit >= 0);
    }
    return possible;
}

bool wireup_finish(channel_t *channel, onc_gpu_t *gpu)
{
    const team_t *team = &channel->team;
    if (!build_team(channel) ||
        (may_take_peer_route(channel) && !node_build(&channel->node, team))) {
        return false;
    }
    if (team->largest_group <= MOST_RANKS_PER_GPU) {
        control_address_t addresses[MOST_RANKS_PER_GPU];
        for (int i = 0; i < team->member_count; i++) {
            addresses[i] = record_of(channel, team->members[i])->control;
        }
        control_attach(&channel->control, addresses, team->member_count, team->self);
    }
    channel->id = record_of(channel, 0)->channel_id;
    channel->gpu = gpu;
    return true;
}

void wireup_attach_agreement(channel_t *channel, bool wanted)
{
    shm_agreement_t *shm = &channel->agreement.shm;
    bool possible = wanted;
    for (int rank = 0; rank < channel->team.size; rank++) {
        const record_t *other = record_of(channel, rank);
        possible &=
            other->mailbox_unit >= 0 && other->place.host == record_of(channel, 0)->place.host;
    }
    for (int rank = 0; possible && rank < channel->team.size; rank++) {
        const record_t *other = record_of(channel, rank);
        shm_agreement_attach(shm, rank, &other->control.segment, other->mailbox_unit);
    }
    if (!possible) {
        shm_agreement_close(shm);
    }
}
