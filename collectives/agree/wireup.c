/*
 * In wire-up, ranks tell each other which GPU they use and where their shared memory is. A channel
 * does it for its first call on device buffers, and again after a rank has moved to another GPU.
 */
#include "collectives/agree/channel.h"

#include "collectives/call/topology.h"
#include "runtime/topology/nvml.h"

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
    return size > 1 && (settings.route == FORCE_PEER ||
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
    agreement_forget_nodes(agreement);
    assertion_end(&channel->assertion);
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

/* Each of these stands for what the ranks of one group have in common. */
static uint64_t gpu_of(const wireup_record_t *record)
{
    return record->place.gpu;
}

static uint64_t node_for_nccl(const wireup_record_t *record)
{
    return record->place.host_for_nccl;
}

static uint64_t node_for_agreement(const wireup_record_t *record)
{
    return record->mailbox_unit >= 0 ? record->place.host : record->place.context;
}

static bool group_ranks(const channel_t *channel, team_t *team,
                        uint64_t (*key_of)(const wireup_record_t *record))
{
    ompi_communicator_t *comm = channel->agreement.exchange.comm;
    int size = ompi_comm_size(comm);
    place_t *places = calloc((size_t)size, sizeof *places);
    for (int rank = 0; places != NULL && rank < size; rank++) {
        places[rank] = record_of(channel, rank)->place;
        places[rank].gpu = key_of(record_of(channel, rank));
    }
    bool built = places != NULL && team_build(team, places, size, ompi_comm_rank(comm));
    free(places);
    return built;
}

static bool build_team(channel_t *channel)
{
    ompi_communicator_t *comm = channel->agreement.exchange.comm;
    int size = ompi_comm_size(comm);
    team_t *team = &channel->team;
    bool built = group_ranks(channel, team, gpu_of);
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

/* Several nodes, some with several GPUs. False if out of memory. */
static bool join_node_for_staging(channel_t *channel, const onc_gpu_t *gpu)
{
    node_group_t *node = &channel->node;
    const cards_t *others = &channel->team.other_cards;
    if (!group_ranks(channel, &node->team, node_for_nccl)) {
        return false;
    }
    if (!may_want_node(node->team.size) || node->team.groups == 1 ||
        node->team.groups == channel->team.groups ||
        node->team.largest_group > MOST_RANKS_PER_GPU) {
        node_close(node);
        return true;
    }
    attach_members(channel, &node->team, &node->control);
    node->is_joined =
        node->control.attached && (node->team.self > 0 || others->count == 0 ||
                                   onc_nvlink_joins(&gpu->uuid, others->uuids, others->count));
    return true;
}

/* Leaves the node closed unless the peer route may serve these ranks. False if out of memory. */
static bool build_node(channel_t *channel, const onc_gpu_t *gpu)
{
    const team_t *team = &channel->team;
    node_group_t *node = &channel->node;
    bool forced = settings.route == FORCE_PEER;
    bool possible = may_want_node(team->size) && team->size <= MOST_RANKS_PER_GPU &&
                    (forced || team->groups > 1);
    for (int rank = 0; possible && rank < team->size; rank++) {
        const wireup_record_t *other = record_of(channel, rank);
        node->gpus[rank] = other->place.card;
        possible = places_share_node(&other->place, &record_of(channel, 0)->place) &&
                   (forced || other->mailbox_unit >= 0);
    }
    if (!possible) {
        return join_node_for_staging(channel, gpu);
    }
    if (!node_build(node, team)) {
        node_close(node);
        return false;
    }
    node->needs_nvlink = !forced;
    attach_members(channel, &node->team, &node->control);
    return true;
}

bool wireup_finish(channel_t *channel, onc_gpu_t *gpu)
{
    if (!build_team(channel) || !build_node(channel, gpu)) {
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
    agreement_t *agreement = &channel->agreement;
    const team_t *nodes = &agreement->nodes;
    agreement->attached = wanted && group_ranks(channel, &agreement->nodes, node_for_agreement);
    if (nodes->member_count <= 1) {
        shm_agreement_close(&agreement->shm);
        return;
    }
    for (int i = 0; i < nodes->member_count; i++) {
        const wireup_record_t *other = record_of(channel, nodes->members[i]);
        agreement->attached &=
            shm_agreement_attach(&agreement->shm, i, &other->segment, other->mailbox_unit);
    }
}
