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

static void list_mailboxes(const shm_agreement_t *shm, absentee_list_t *list)
{
    list->first_present = -1;
    for (int rank = 0; rank < shm->size; rank++) {
        note_rank(list, rank, shm_agreement_has_posted(shm, rank));
    }
}

/* A round of an exchange hears of a range of ranks at once, so it can tell no more than that. */
static void list_unheard(ompi_communicator_t *comm, int distance, absentee_list_t *list)
{
    int rank = ompi_comm_rank(comm);
    int first = (rank + distance) % ompi_comm_size(comm);
    list->first_present = distance == 1 ? rank : -1;
    if (distance > 1) {
        (void)fprintf(list->text, "one or more of the %d ranks from rank %d on", distance, first);
        list->absent++;
    } else {
        note_rank(list, first, false);
    }
}

bool describe_absentees(const channel_t *channel, bool agreed, char *description, size_t size)
{
    const agreement_t *agreement = &channel->agreement;
    description[0] = '\0';
    absentee_list_t list = {.text = fmemopen(description, size, "w"), .first_present = -1};
    if (list.text == NULL) {
        return false;
    }
    list_members(channel, &list);
    if (list.absent == 0 && !agreed && shm_agreement_is_waiting(&agreement->shm)) {
        list_mailboxes(&agreement->shm, &list);
    } else if (list.absent == 0 && !agreed && agreement->exchange.receive != NULL) {
        list_unheard(agreement->exchange.comm, agreement->exchange.distance, &list);
    } else if (channel->roll.call != 0) {
        list_unheard(agreement->exchange.comm, 1 << channel->roll.round, &list);
    }
    (void)fputs(list.absent > 0 ? " not arrived"
                                : "a GPU is busy, or a rank is making no MPI calls",
                list.text);
    (void)fclose(list.text);
    return ompi_comm_rank(agreement->exchange.comm) == (list.absent > 0 ? list.first_present : 0);
}
