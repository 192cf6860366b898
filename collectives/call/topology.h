/* A rank's neighbours in its communicator's topology. */
#ifndef ONC_CALL_TOPOLOGY_H
#define ONC_CALL_TOPOLOGY_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

typedef enum {
    TOWARDS_SOURCES,
    TOWARDS_DESTINATIONS
} towards_t;

bool topology_is_grid(const ompi_communicator_t *comm);

/* 0 if the communicator has no topology. */
int topology_degree(ompi_communicator_t *comm, towards_t towards);

/* The rank that a block comes from or goes to, or MPI_PROC_NULL. */
int topology_neighbor(ompi_communicator_t *comm, towards_t towards, int block);

/* Whether that is MPI_PROC_NULL, which is quicker to find than the rank. */
bool topology_lacks(ompi_communicator_t *comm, towards_t towards, int block);

/* Whether all ranks, of both groups, were started together on this node. All find the same. */
bool topology_is_on_node(ompi_communicator_t *comm);

#endif
