/* Which block goes where in a neighbourhood collective whose ranks all share a control block. */
#ifndef ONC_AGREE_EDGES_H
#define ONC_AGREE_EDGES_H

#include "collectives/agree/control_block.h"
#include "collectives/call/side.h"
#include "collectives/call/topology.h"

enum {
    MOST_NEIGHBORS = MOST_ABSENT
};

/* Block `sent` of rank `from` becomes block `received` of rank `to`. */
typedef struct {
    uint8_t from, sent, to, received;
} edge_t;

typedef struct edges {
    int count;
    bool all_matched; /* false if ranks disagree on the topology */
    edge_t list[];    /* sorted by sender */
} edges_t;

/* Lists this rank's neighbours for the leader, once. False if the segment is full. */
bool edges_publish(control_t *control, ompi_communicator_t *comm);

/* For the leader, once all members have posted. It is worked out once; NULL if out of memory. */
const edges_t *edges_of(control_t *control, ompi_communicator_t *comm);

#endif
