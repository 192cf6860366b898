/*
 * Each process publishes at start-up that it has the plug-in, and with which settings. Nothing is
 * ever sent to a process that differs, because it would not be listening for the same calls.
 */
#ifndef ONC_AGREE_PEERS_H
#define ONC_AGREE_PEERS_H

#include "collectives/call/vocabulary.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

/* While components are opened, which is before Open MPI's processes exchange what they publish. */
void peers_publish(void);

/* REASON_NONE, REASON_NO_PLUGIN or REASON_SETTINGS_DIFFER. It does not wait for that rank. */
reason_t peer_mismatch(ompi_communicator_t *comm, int rank);

/* Whether every rank has it, in both groups of an intercommunicator. */
bool peers_all_have_plugin(ompi_communicator_t *comm);

/* These two are false for a rank with a mismatch. One without a CUDA driver never listens. */
bool peer_has_driver(ompi_communicator_t *comm, int rank);

/* Whether both ranks have a driver and, if they are on one node, can read each other's segments. */
bool peer_shares_memory(ompi_communicator_t *comm, int rank);

/* How a communicator's ranks lie on nodes. */
typedef enum {
    SPREAD_UNKNOWN,
    SPREAD_ONE_NODE,
    SPREAD_RANK_PER_NODE,
    SPREAD_RANKS_SHARE_NODES
} spread_t;

/* All ranks find the same, since they judge by those that share the node of rank 0. */
spread_t peers_spread(ompi_communicator_t *comm);

void peers_stop(void);

#endif
