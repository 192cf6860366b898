#include "collectives/call/topology.h"

#include "ompi/mca/topo/topo.h"

/* The communicator's own flags will not do: a graph that was made from a grid has both. */
static bool has_topology(const ompi_communicator_t *comm, uint32_t type)
{
    return comm->c_topo != NULL && comm->c_topo->type == type;
}

bool topology_is_grid(const ompi_communicator_t *comm)
{
    return has_topology(comm, OMPI_COMM_CART);
}

static int first_edge(const mca_topo_base_comm_graph_2_2_0_t *graph, int rank)
{
    return rank > 0 ? graph->index[rank - 1] : 0;
}

int topology_degree(ompi_communicator_t *comm, towards_t towards)
{
    int rank = ompi_comm_rank(comm);
    if (has_topology(comm, OMPI_COMM_CART)) {
        return 2 * comm->c_topo->mtc.cart->ndims;
    }
    if (has_topology(comm, OMPI_COMM_GRAPH)) {
        return comm->c_topo->mtc.graph->index[rank] - first_edge(comm->c_topo->mtc.graph, rank);
    }
    if (has_topology(comm, OMPI_COMM_DIST_GRAPH)) {
        return towards == TOWARDS_SOURCES ? comm->c_topo->mtc.dist_graph->indegree
                                          : comm->c_topo->mtc.dist_graph->outdegree;
    }
    return 0;
}

/* Each axis has two blocks: for the rank below, and for the one above. */
static int step_of(int block)
{
    return block % 2 == 0 ? -1 : 1;
}

static bool leaves_grid(const mca_topo_base_comm_cart_2_2_0_t *cart, int block)
{
    int place = cart->coords[block / 2] + step_of(block);
    return !cart->periods[block / 2] && (place < 0 || place == cart->dims[block / 2]);
}

static int cartesian_neighbor(const mca_topo_base_comm_cart_2_2_0_t *cart, int block)
{
    int rank = 0;
    for (int axis = 0; axis < cart->ndims; axis++) {
        int length = cart->dims[axis];
        int place = cart->coords[axis] + (axis == block / 2 ? step_of(block) : 0);
        rank = rank * length + (place + length) % length;
    }
    return leaves_grid(cart, block) ? MPI_PROC_NULL : rank;
}

int topology_neighbor(ompi_communicator_t *comm, towards_t towards, int block)
{
    if (has_topology(comm, OMPI_COMM_CART)) {
        return cartesian_neighbor(comm->c_topo->mtc.cart, block);
    }
    if (has_topology(comm, OMPI_COMM_GRAPH)) {
        const mca_topo_base_comm_graph_2_2_0_t *graph = comm->c_topo->mtc.graph;
        return graph->edges[first_edge(graph, ompi_comm_rank(comm)) + block];
    }
    return towards == TOWARDS_SOURCES ? comm->c_topo->mtc.dist_graph->in[block]
                                      : comm->c_topo->mtc.dist_graph->out[block];
}

bool topology_lacks(ompi_communicator_t *comm, towards_t towards, int block)
{
    return has_topology(comm, OMPI_COMM_CART)
               ? leaves_grid(comm->c_topo->mtc.cart, block)
               : topology_neighbor(comm, towards, block) == MPI_PROC_NULL;
}

/* Processes of different jobs may disagree on whether they share a node. */
static bool group_is_on_node(ompi_group_t *group)
{
    bool on_node = !ompi_group_have_remote_peers(group);
    for (int rank = 0; on_node && rank < ompi_group_size(group); rank++) {
        on_node = ompi_group_get_proc_name(group, rank).jobid == OMPI_PROC_MY_NAME->jobid;
    }
    return on_node;
}

bool topology_is_on_node(ompi_communicator_t *comm)
{
    return group_is_on_node(comm->c_local_group) &&
           (!OMPI_COMM_IS_INTER(comm) || group_is_on_node(comm->c_remote_group));
}
