/*
 * Which ranks of a communicator are on which GPU. Ranks on one GPU are a group.
 * A team can also group them by node, and its comments then hold for that in place of the GPU.
 */
#ifndef ONC_AGREE_TEAM_H
#define ONC_AGREE_TEAM_H

#include "collectives/agree/place.h"

typedef struct {
    int size;
    int groups;       /* numbered in the order of their lowest ranks, as NCCL's ranks are */
    int *group_of;    /* by rank */
    int *first_ranks; /* by group */
    int largest_group;
    int group;          /* this rank's */
    int member_count;   /* of that group */
    int *members;       /* their ranks, ascending */
    int self;           /* this rank's index among them */
    int card_users;     /* ranks on this rank's physical GPU, whatever their NCCL_HOSTID */
    int run_count;      /* stretches of consecutive ranks in one group, for scans */
    int *run_starts;    /* each one's first rank, and then `size` */
    int most_neighbors; /* that any rank has, as sources or as destinations */
    uint64_t leaders;   /* stands for the contexts of the groups' lowest ranks */
    cards_t other_cards;
} team_t;

/* False if out of memory. */
bool team_build(team_t *team, const place_t *places, int size, int rank);
void team_free(team_t *team);

#endif
