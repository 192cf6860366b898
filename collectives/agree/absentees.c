/* Says which ranks a collective is waiting for. */
#include "collectives/agree/channel.h"

#include <stdio.h>

typedef struct {
    FILE *text;
    int absent;
    int first_present; /* a rank, or -1 */
} absentee_list_t;

static void note_rank(absentee_list_t *list, int rank, bool present)
{
    if (!present) {
        (void)fprintf(list->text, list->absent++ == 0 ? "rank %d" : ", rank %d", rank);
    } else if (list->first_present < 0) {
        list->first_present = rank;
    }
}

static void list_members(const channel_t *channel, absentee_list_t *list)
{
    bool across_gpus = channel->node.state == NODE_OPEN;
    const control_t *control = across_gpus ? &channel->node.control : &channel->control;
    for (int i = 0; control->attached && i < control->count; i++) {
        note_rank(list, across_gpus ? i : channel->team.members[i],
                  control_has_arrived(control, i));
    }
}

static void list_mailboxes(const agreement_t *agreement, absentee_list_t *list)
{
    list->first_present = -1;
    for (int i = 0; i < agreement->shm.size; i++) {
        note_rank(list, agreement->nodes.members[i], shm_agreement_has_posted(&agreement->shm, i));
    }
}

/* A round of an exchange hears of several parties at once, so it can tell no more than that. */
static void list_unheard(ompi_communicator_t *comm, int first, int count, const char *parties,
                         absentee_list_t *list)
{
    list->first_present = count == 1 ? ompi_comm_rank(comm) : -1;
    if (count > 1) {
        (void)fprintf(list->text, "one or more of the %d %s from rank %d on", count, parties,
                      first);
        list->absent++;
    } else {
        note_rank(list, first, false);
    }
}

static void list_awaited(const exchange_t *exchange, absentee_list_t *list)
{
    const team_t *nodes = exchange->team;
    int first = exchange_awaited(exchange);
    if (first < 0) {
        return;
    }
    list_unheard(exchange->comm, first, exchange->distance, nodes != NULL ? "nodes" : "ranks",
                 list);
    if (nodes != NULL && nodes->largest_group > 1 && exchange->distance == 1) {
        (void)fputs(" or another on its node", list->text);
    }
}

bool describe_absentees(const channel_t *channel, bool agreed, char *description, size_t size)
{
    const agreement_t *agreement = &channel->agreement;
    ompi_communicator_t *comm = agreement->exchange.comm;
    description[0] = '\0';
    absentee_list_t list = {.text = fmemopen(description, size, "w"), .first_present = -1};
    if (list.text == NULL) {
        return false;
    }
    list_members(channel, &list);
    agreement_stage_t stage = list.absent == 0 && !agreed ? agreement->stage : AGREEMENT_OVER;
    if (stage == AGREEMENT_WITHIN_NODE) {
        list_mailboxes(agreement, &list);
    } else if (stage == AGREEMENT_AMONG_NODES) {
        list_awaited(&agreement->among_nodes, &list);
    } else if (stage == AGREEMENT_AMONG_RANKS) {
        list_awaited(&agreement->exchange, &list);
    } else if (stage == AGREEMENT_AWAITS_VERDICT) {
        (void)fputs("a rank on another node", list.text);
        list = (absentee_list_t){list.text, .absent = 1, .first_present = -1};
    } else if (channel->roll.call != 0) {
        int distance = 1 << channel->roll.round;
        list_unheard(comm, (ompi_comm_rank(comm) + distance) % ompi_comm_size(comm), distance,
                     "ranks", &list);
    }
    (void)fputs(list.absent > 0 ? " not arrived"
                                : "a GPU is busy, or a rank is making no MPI calls",
                list.text);
    (void)fclose(list.text);
    return ompi_comm_rank(comm) == (list.absent > 0 ? list.first_present : 0);
}
