#include "collectives/agree/edges.h"

#include "collectives/agree/control_slot.h"
#include "runtime/kernels/arguments.h"
#include "runtime/shm/arena.h"

#include <stdlib.h>

/* Both are indexed by towards_t. MPI_PROC_NULL is a negative rank. */
typedef struct {
    int degrees[2];
    int8_t ranks[2][MOST_NEIGHBORS];
} neighbors_t;

static neighbors_t *neighbors_of(const member_t *member)
{
    return (neighbors_t *)member->peer->segment->arena[member->slot->neighbors_unit];
}

bool edges_publish(control_t *control, ompi_communicator_t *comm)
{
    if (control->neighbors_unit >= 0) {
        return true;
    }
    control->neighbors_unit = onc_arena_take(sizeof(neighbors_t));
    if (control->neighbors_unit < 0) {
        return false;
    }
    own_slot(control)->neighbors_unit = control->neighbors_unit;
    neighbors_t *own = neighbors_of(&control->members[control->self]);
    for (towards_t towards = TOWARDS_SOURCES; towards <= TOWARDS_DESTINATIONS; towards++) {
        own->degrees[towards] = topology_degree(comm, towards);
        for (int block = 0; block < own->degrees[towards]; block++) {
            own->ranks[towards][block] = (int8_t)topology_neighbor(comm, towards, block);
        }
    }
    return true;
}

/* The receiver's first block for that sender that is not yet in `*taken`, or -1. */
static int take_block(const neighbors_t *receiver, int sender, uint64_t *taken)
{
    for (int block = 0; block < receiver->degrees[TOWARDS_SOURCES]; block++) {
        if (receiver->ranks[TOWARDS_SOURCES][block] == sender && (*taken >> block & 1) == 0) {
            *taken |= UINT64_C(1) << block;
            return block;
        }
    }
    return -1;
}

/*
 * Several edges between two ranks of a graph pair up in order. On a grid, what goes down an axis
 * arrives from above, also where both ways lead to the same rank.
 */
static void match(const control_t *control, bool on_grid, edges_t *edges)
{
    uint64_t taken[MOST_RANKS_PER_GPU] = {0};
    int sends = 0;
    int receives = 0;
    for (int from = 0; from < control->count; from++) {
        const neighbors_t *sender = neighbors_of(&control->members[from]);
        for (int block = 0; block < sender->degrees[TOWARDS_SOURCES]; block++) {
            receives += sender->ranks[TOWARDS_SOURCES][block] >= 0;
        }
        for (int sent = 0; sent < sender->degrees[TOWARDS_DESTINATIONS]; sent++) {
            int8_t to = sender->ranks[TOWARDS_DESTINATIONS][sent];
            if (to < 0) {
                continue;
            }
            sends++;
            int received = on_grid
                               ? sent ^ 1
                               : take_block(neighbors_of(&control->members[to]), from, &taken[to]);
            if (received >= 0) {
                edges->list[edges->count++] =
                    (edge_t){(uint8_t)from, (uint8_t)sent, (uint8_t)to, (uint8_t)received};
            }
        }
    }
    edges->all_matched = edges->count == sends && edges->count == receives;
}

const edges_t *edges_of(control_t *control, ompi_communicator_t *comm)
{
    if (control->edges == NULL) {
        size_t most = (size_t)control->count * MOST_NEIGHBORS;
        control->edges = calloc(1, sizeof(edges_t) + most * sizeof(edge_t));
        if (control->edges != NULL) {
            match(control, topology_is_grid(comm), control->edges);
        }
    }
    return control->edges;
}
