#include "tests/mpi/generator/references.h"

#include <stdlib.h>
#include <string.h>

typedef struct entry {
    team_t *team;
    team_kind_t topology;
    struct entry *next;
} entry_t;

static entry_t *entries;

static team_t *create(const peers_t *members, team_kind_t topology)
{
    MPI_Group everyone, group;
    MPI_Comm comm;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    MPI_Group_incl(everyone, members->count, members->world_ranks, &group);
    MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&everyone);
    if (topology != TEAM_WORLD) {
        MPI_Comm plain = comm;
        comm = with_topology(plain, topology);
        MPI_Comm_free(&plain);
    }
    team_t *team = team_unprimed("a drawn communicator", comm);
    MPI_Comm_free(&team->comm);
    return team;
}

static bool are_same(const peers_t *one, const peers_t *other)
{
    return one->count == other->count &&
           memcmp(one->world_ranks, other->world_ranks, (size_t)one->count * sizeof(int)) == 0;
}

const team_t *reference_for(const peers_t *members, team_kind_t topology)
{
    for (const entry_t *entry = entries; entry; entry = entry->next)
        if (are_same(&entry->team->members, members) && entry->topology == topology)
            return entry->team;
    entry_t *entry = test_allocate(1, sizeof *entry);
    *entry = (entry_t){.team = create(members, topology), .topology = topology, .next = entries};
    entries = entry;
    return entry->team;
}

void references_free(void)
{
    while (entries) {
        entry_t *entry = entries;
        entries = entry->next;
        team_free(entry->team);
        free(entry);
    }
}
