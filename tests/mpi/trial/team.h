/* A communicator under test, with a twin that Open MPI serves without the plug-in. */
#ifndef TEST_TRIAL_TEAM_H
#define TEST_TRIAL_TEAM_H

#include "tests/mpi/support/test.h"

enum {
    MOST_PEERS = 16
};

/* By rank in the world, which names a process alike on both sides of an intercommunicator. */
typedef struct {
    int count;
    int world_ranks[MOST_PEERS];
} peers_t;

typedef struct {
    const char *name;
    MPI_Comm comm, reference;
    int rank, size;
    bool is_inter;
    bool leads;               /* this group of an intercommunicator holds the lowest world rank */
    peers_t members;          /* of the remote group, where there is one */
    peers_t sources, targets; /* neighbours, where there is a topology */
} team_t;

/* Takes over comm, and primes it unless it is an intercommunicator. */
team_t *team_new(const char *name, MPI_Comm comm);
team_t *team_unprimed(const char *name, MPI_Comm comm);
void team_free(team_t *team);

typedef enum {
    TEAM_WORLD,
    TEAM_REVERSED,
    TEAM_HALVES, /* even and odd ranks */
    TEAM_UNEVEN, /* rank 0 alone, and the others */
    TEAM_SELF,
    TEAM_GRAPH, /* each rank sends to the next two */
    TEAM_LINE,  /* Cartesian, with no neighbour at the ends */
    TEAM_INTER, /* the first third of the ranks against the others */
    TEAM_TORUS, /* three periodic axes, of which some have only one or two ranks */
    TEAM_STAR,  /* rank 0 has two edges to each rank but the last, and one to itself */
    TEAM_KINDS
} team_kind_t;

team_t *team_of_kind(team_kind_t kind);

/* A new communicator of the same ranks: a graph, a line, a torus or a star. */
MPI_Comm with_topology(MPI_Comm parent, team_kind_t kind);

/* As test_main, with `world` set while the cases run. It is primed unless --unprimed is given;
 * --threads asks for MPI_THREAD_MULTIPLE. */
extern team_t *world;
int world_main(int argc, char **argv, const test_case_t *cases, int count);

/* A new duplicate of the world communicator. */
MPI_Comm world_copy(void);

#endif
