/*
 * In wire-up, ranks tell each other which GPU they use and where their shared memory is. A channel
 * does it for its first call on device buffers, and again after a rank has moved to another GPU.
 */
#include "collectives/agree/channel.h"

#include "collectives/call/topology.h"

#include <stdlib.h>
#include <sys/param.h>

/* What each rank tells all the others. */
typedef struct {
    place_t place;
    uint64_t channel_id;
    segment_name_t segment;
    control_address_t control, node_control;
    int mailbox_unit;
    int neighbors;
} wireup_record_t;

static bool may_want_node(int size)
{
    return size > 1 && size <= MOST_RANKS_PER_GPU &&
           (settings.route == FORCE_PEER ||
            (settings.route == FORCE_NOTHING && settings.peer_max_bytes > 0));
}

bool wireup_begin(channel_t *channel, onc_gpu_t *gpu)
{
    static _Atomic uint64_t channels;
    agreement_t *agreement = &channel->agreement;
    int size = ompi_comm_size(agreement->exchange.comm);
    channel->leader_decides = false;
    channel->route_memory = 0;
    channel->gpu = NULL;
    control_close(&channel->control);
    node_close(&channel->node);
    shm_agreement_close(&agreement->shm);
    team_free(&channel->team);

    wireup_record_t own;
    memset(&own, 0, sizeof own);
    own.place = place_of(gpu);
    own.channel_id = onc_segment_process() + channels++;
    control_allocate(&channel->control, gpu, &own.control);
    own.neighbors = MAX(topology_degree(agreement->exchange.comm, TOWARDS_SOURCES),
                        topology_degree(agreement->exchange.comm, TOWARDS_DESTINATIONS));
    own.mailbox_unit = own.node_control.unit = -1;
    if (own.control.unit >= 0) {
        onc_segment_name(&own.segment);
        if (settings.vote_in_memory) {
            own.mailbox_unit = shm_agreement_allocate(&agreement->shm, size);
        }
        if (may_want_node(size)) {
            control_allocate(&channel->node.control, gpu, &own.node_control);
        }
    }
    return exchange_begin(&agreement->exchange, &own, sizeof own, NULL);
}

static const wireup_record_t *record_of(const channel_t *channel, int rank)
{
    return exchange_gathered(&channel->agreement.exchange, rank);
}

static bool build_team(channel_t *channel)
{
    ompi_communicator_t *comm = channel->agreement.exchange.comm;
    int size = ompi_comm_size(comm);
    team_t *team = &channel->team;
    place_t *places = calloc((size_t)size, sizeof *places);
    for (int rank = 0; places != NULL && rank < size; rank++) {
        places[rank] = record_of(channel, rank)->place;
    }
    bool built = places != NULL && team_build(team, places, size, ompi_comm_rank(comm));
    free(places);
    const place_t *own = &record_of(channel, ompi_comm_rank(comm))->place;
    for (int rank = 0; built && rank < size; rank++) {
        const wireup_record_t *other = record_of(channel, rank);
        cards_note(&team->other_cards, own, &other->place, &other->segment);
        team->card_users += memcmp(&other->place.card, &own->card, sizeof own->card) == 0;
        team->most_neighbors = MAX(team->most_neighbors, other->neighbors);
    }
    return built;
}

static void attach_members(const channel_t *channel, const team_t *team, control_t *control)
{
    control_address_t addresses[MOST_RANKS_PER_GPU];
    const segment_name_t *segments[MOST_RANKS_PER_GPU];
    for (int i = 0; i < team->member_count; i++) {
        const wireup_record_t *other = record_of(channel, team->members[i]);
        addresses[i] = control == &channel->control ? other->control : other->node_control;
        segments[i] = &other->segment;
    }
    control_attach(control, segments, addresses, team->member_count, team->self);
}

/* Leaves the node closed unless the peer route may serve these ranks. False if out of memory. */
static bool build_node(channel_t *channel)
{
    const team_t *team = &channel->team;
    node_group_t *node = &channel->node;
    bool forced = settings.route == FORCE_PEER;
    bool possible = may_want_node(team->size) && (forced || team->groups > 1);
    for (int rank = 0; possible && rank < team->size; rank++) {
        const wireup_record_t *other = record_of(channel, rank);
        node->gpus[rank] = other->place.card;
        possible = places_share_node(&other->place, &record_of(channel, 0)->place) &&
                   (forced || other->mailbox_unit >= 0);
    }
    if (!possible || !node_build(node, team)) {
        node_close(node);
        return !possible;
    }
    node->needs_nvlink = !forced;
    attach_members(channel, &node->team, &node->control);
    return true;
}

bool wireup_finish(channel_t *channel, onc_gpu_t *gpu)
{
    if (!build_team(channel) || !build_node(channel)) {
        return false;
    }
    if (channel->team.largest_group <= MOST_RANKS_PER_GPU) {
        attach_members(channel, &channel->team, &channel->control);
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
        const wireup_record_t *other = record_of(channel, rank);
        possible &=
            other->mailbox_unit >= 0 && other->place.host == record_of(channel, 0)->place.host;
    }
    for (int rank = 0; possible && rank < channel->team.size; rank++) {
        const wireup_record_t *other = record_of(channel, rank);
        shm_agreement_attach(shm, rank, &other->segment, other->mailbox_unit);
    }
    if (!possible) {
        shm_agreement_close(shm);
    }
}
