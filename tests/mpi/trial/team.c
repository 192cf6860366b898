#include "tests/mpi/trial/team.h"

#include "tests/mpi/support/sums.h"

#include <stdlib.h>

team_t *world;

static MPI_Comm without_plugin(MPI_Comm comm)
{
    MPI_Info info;
    MPI_Comm twin;
    MPI_Info_create(&info);
    /* tuned and ucc choose by local counts and types, which fails where types differ. */
    MPI_Info_set(info, "ompi_comm_coll_preference", "^nccl,cuda,tuned,han,ucc");
    MPI_Comm_dup_with_info(comm, info, &twin);
    MPI_Info_free(&info);
    return twin;
}

static void translate(MPI_Group group, peers_t *peers)
{
    MPI_Group everyone;
    peers_t local = *peers;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    MPI_Group_translate_ranks(group, peers->count, local.world_ranks, everyone, peers->world_ranks);
    MPI_Group_free(&everyone);
}

static void find_neighbours(team_t *team)
{
    int topology, weighted, weights[MOST_PEERS];
    peers_t *sources = &team->sources, *targets = &team->targets;
    MPI_Topo_test(team->comm, &topology);
    if (topology == MPI_CART) {
        MPI_Cartdim_get(team->comm, &sources->count);
        sources->count *= 2;
        for (int i = 0; i < sources->count; i += 2)
            MPI_Cart_shift(team->comm, i / 2, 1, &sources->world_ranks[i],
                           &sources->world_ranks[i + 1]);
        *targets = *sources;
    } else if (topology == MPI_GRAPH) {
        MPI_Graph_neighbors_count(team->comm, team->rank, &sources->count);
        MPI_Graph_neighbors(team->comm, team->rank, sources->count, sources->world_ranks);
        *targets = *sources;
    } else if (topology == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors_count(team->comm, &sources->count, &targets->count, &weighted);
        MPI_Dist_graph_neighbors(team->comm, sources->count, sources->world_ranks, weights,
                                 targets->count, targets->world_ranks, weights);
    }
}

static void find_peers(team_t *team)
{
    MPI_Group group;
    (team->is_inter ? MPI_Comm_remote_group : MPI_Comm_group)(team->comm, &group);
    MPI_Group_size(group, &team->members.count);
    CHECK(team->members.count <= MOST_PEERS, "trials take at most %d ranks", MOST_PEERS);
    for (int i = 0; i < team->members.count; i++)
        team->members.world_ranks[i] = i;
    translate(group, &team->members);
    if (!team->is_inter) {
        find_neighbours(team);
        translate(group, &team->sources);
        translate(group, &team->targets);
    }
    MPI_Group_free(&group);
}

team_t *team_unprimed(const char *name, MPI_Comm comm)
{
    int is_inter;
    team_t *team = test_allocate(1, sizeof *team);
    MPI_Comm_test_inter(comm, &is_inter);
    *team = (team_t){
        .name = name, .comm = comm, .reference = without_plugin(comm), .is_inter = is_inter};
    MPI_Comm_rank(comm, &team->rank);
    MPI_Comm_size(comm, &team->size);
    find_peers(team);
    team->leads = team->members.world_ranks[0] != 0;
    return team;
}

team_t *team_new(const char *name, MPI_Comm comm)
{
    team_t *team = team_unprimed(name, comm);
    if (!team->is_inter)
        prime(comm);
    return team;
}

void team_free(team_t *team)
{
    if (!team)
        return;
    if (team->comm != MPI_COMM_WORLD && team->comm != MPI_COMM_SELF && team->comm != MPI_COMM_NULL)
        MPI_Comm_free(&team->comm);
    MPI_Comm_free(&team->reference);
    free(team);
}

MPI_Comm world_copy(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    return copy;
}

static MPI_Comm split(int colour, int key)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, colour, key, &comm);
    return comm;
}

static MPI_Comm graph(MPI_Comm parent, int rank, int size)
{
    int sources[2], targets[2], weights[] = {1, 1}, degree = size > 2 ? 2 : 1;
    for (int i = 0; i < degree; i++) {
        sources[i] = (rank + 2 * size - 1 - i) % size;
        targets[i] = (rank + 1 + i) % size;
    }
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(parent, degree, sources, weights, degree, targets, weights,
                                   MPI_INFO_NULL, false, &comm);
    return comm;
}

static MPI_Comm star(MPI_Comm parent, int size)
{
    int ends[MOST_PEERS], edges[4 * MOST_PEERS], count = 0;
    for (int i = 0; i < 2 * (size - 2); i++)
        edges[count++] = 1 + i % (size - 2);
    edges[count++] = 0;
    ends[0] = count;
    for (int leaf = 1; leaf < size; leaf++) {
        for (int twice = 0; twice < 2 && leaf < size - 1; twice++)
            edges[count++] = 0;
        ends[leaf] = count;
    }
    MPI_Comm comm;
    MPI_Graph_create(parent, size, ends, edges, false, &comm);
    return comm;
}

MPI_Comm with_topology(MPI_Comm parent, team_kind_t kind)
{
    int rank, size, lengths[3] = {0};
    MPI_Comm_rank(parent, &rank);
    MPI_Comm_size(parent, &size);
    if (kind == TEAM_GRAPH)
        return graph(parent, rank, size);
    if (kind == TEAM_STAR)
        return star(parent, size);
    int axes = kind == TEAM_TORUS ? 3 : 1, periodic = kind == TEAM_TORUS;
    MPI_Comm comm;
    MPI_Dims_create(size, axes, lengths);
    MPI_Cart_create(parent, axes, lengths, (int[]){periodic, periodic, periodic}, false, &comm);
    return comm;
}

static MPI_Comm inter(void)
{
    int first_group = (world_size + 2) / 3;
    MPI_Comm comm, local = split(world_rank < first_group, 0);
    MPI_Intercomm_create(local, 0, MPI_COMM_WORLD, world_rank < first_group ? first_group : 0, 0,
                         &comm);
    MPI_Comm_free(&local);
    return comm;
}

team_t *team_of_kind(team_kind_t kind)
{
    switch (kind) {
    case TEAM_REVERSED:
        return team_new("the reversed world", split(0, -world_rank));
    case TEAM_HALVES:
        return team_new("even and odd ranks", split(world_rank % 2, 0));
    case TEAM_UNEVEN:
        return team_new("rank 0 and the others", split(world_rank > 0, 0));
    case TEAM_SELF:
        return team_new("MPI_COMM_SELF", MPI_COMM_SELF);
    case TEAM_GRAPH:
        return team_unprimed("a graph", with_topology(MPI_COMM_WORLD, kind));
    case TEAM_LINE:
        return team_unprimed("a Cartesian line", with_topology(MPI_COMM_WORLD, kind));
    case TEAM_TORUS:
        return team_unprimed("a torus", with_topology(MPI_COMM_WORLD, kind));
    case TEAM_STAR:
        return team_unprimed("a star", with_topology(MPI_COMM_WORLD, kind));
    case TEAM_INTER:
        return team_new("an intercommunicator", inter());
    default:
        return team_new("MPI_COMM_WORLD", MPI_COMM_WORLD);
    }
}

int world_main(int argc, char **argv, const test_case_t *cases, int count)
{
    test_setup(argc, argv);
    test_start(argc, argv, option_number("threads", 0) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    world = option_number("unprimed", 0) ? team_unprimed("MPI_COMM_WORLD", MPI_COMM_WORLD)
                                         : team_of_kind(TEAM_WORLD);
    test_run_cases(cases, count);
    team_free(world);
    return MPI_Finalize();
}
