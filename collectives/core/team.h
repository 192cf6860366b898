/* Which ranks of a communicator are on which GPU. Ranks on one GPU are a group. */
#ifndef ONC_CORE_TEAM_H
#define ONC_CORE_TEAM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t gpu;     /* stands for the host, as NCCL sees it, and the GPU's UUID */
    uint64_t context; /* stands for the process and its CUDA context */
} place_t;

typedef struct {
    int size;
    int groups;    /* numbered in the order of their lowest ranks, as NCCL's ranks are */
    int *group_of; /* by rank */
    int largest_group;
    int group;        /* this rank's */
    int member_count; /* of that group */
    int *members;     /* their ranks, ascending */
    int self;         /* this rank's index among them */
    int run_count;    /* stretches of consecutive ranks in one group, for scans */
    int *run_starts;  /* each one's first rank, and then `size` */
    uint64_t leaders; /* stands for the contexts of the groups' lowest ranks */
} team_t;

/* False if out of memory. */
bool team_build(team_t *team, const place_t *places, int size, int rank);
void team_free(team_t *team);

#endif
