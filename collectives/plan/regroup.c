/* Ranks tell each other where they are, when a channel first needs that and after one has moved. */
#include "collectives/core/hash.h"
#include "collectives/core/messages.h"
#include "collectives/plan/steps.h"

#include <stdlib.h>

typedef struct {
    place_t place;
    uint64_t channel_id;
    seat_t seat;
    uint64_t host;
    int booth_unit;
} introduction_t;

static uint64_t identify_host(void)
{
    return hash_more(HASH_START, onc_hostname(), strlen(onc_hostname()) + 1);
}

/* NCCL_HOSTID overrides the host for NCCL, which then takes one GPU for several. */
static uint64_t identify_gpu(const onc_gpu_t *gpu)
{
    const char *host_id = getenv("NCCL_HOSTID");
    uint64_t hash = identify_host();
    hash = host_id != NULL ? hash_more(hash, host_id, strlen(host_id) + 1) : hash;
    return hash_more(hash, &gpu->uuid, sizeof gpu->uuid);
}

static const introduction_t *introduction_of(const channel_t *channel, int rank)
{
    return exchange_gathered(&channel->exchange, rank);
}

static bool build_team(channel_t *channel)
{
    int size = ompi_comm_size(channel->exchange.comm);
    place_t *places = calloc((size_t)size, sizeof *places);
    for (int rank = 0; places != NULL && rank < size; rank++) {
        places[rank] = introduction_of(channel, rank)->place;
    }
    bool built = places != NULL &&
                 team_build(&channel->team, places, size, ompi_comm_rank(channel->exchange.comm));
    free(places);
    return built;
}

/* Ranks on one GPU have the board, and hardly ever vote. */
static void join_booth(operation_t *op)
{
    channel_t *channel = op->channel;
    bool possible = uses_nccl(op);
    for (int rank = 0; rank < channel->team.size; rank++) {
        const introduction_t *other = introduction_of(channel, rank);
        possible &= other->booth_unit >= 0 && other->host == introduction_of(channel, 0)->host;
    }
    for (int rank = 0; possible && rank < channel->team.size; rank++) {
        const introduction_t *other = introduction_of(channel, rank);
        booth_reach(&channel->booth, rank, &other->seat.segment, other->booth_unit);
    }
    if (!possible) {
        booth_leave(&channel->booth);
    }
}

static bool step_join(operation_t *op)
{
    channel_t *channel = op->channel;
    const team_t *team = &channel->team;
    if (!build_team(channel)) {
        return fail(op, "Grouping the ranks by GPU", "out of host memory");
    }
    if (team->largest_group <= MOST_RANKS_PER_GPU) {
        seat_t seats[MOST_RANKS_PER_GPU];
        for (int i = 0; i < team->member_count; i++) {
            seats[i] = introduction_of(channel, team->members[i])->seat;
        }
        board_join(&channel->board, seats, team->member_count, team->self);
    }
    join_booth(op);
    channel->id = introduction_of(channel, 0)->channel_id;
    channel->gpu = op->run.gpu;
    op->run.regrouped = true;
    log_detail("%s: %d ranks on %d GPUs; rank %d is one of %d on device %d", communicator_name(op),
               team->size, team->groups, team->members[team->self], team->member_count,
               channel->gpu->device);
    return go_to(op, step_negotiate);
}

bool step_regroup(operation_t *op)
{
    static _Atomic uint64_t channels;
    channel_t *channel = op->channel;
    channel->on_one_gpu = false;
    channel->has_partials = false;
    channel->nccl_failed = false;
    channel->gpu = NULL;
    board_leave(&channel->board);
    booth_leave(&channel->booth);
    team_free(&channel->team);

    introduction_t own;
    memset(&own, 0, sizeof own);
    own.place = (place_t){identify_gpu(op->run.gpu), segment_process() + op->run.gpu->serial};
    own.channel_id = segment_process() + channels++;
    board_take_seat(&channel->board, op->run.gpu, &own.seat);
    own.host = identify_host();
    own.booth_unit = settings.vote_in_memory && own.seat.unit >= 0
                         ? booth_take_place(&channel->booth, ompi_comm_size(op->call.comm))
                         : -1;
    return begin_exchange(op, &own, sizeof own, NULL, step_join);
}
