/* The node rendezvous of this job: its file in the session folder, and this rank's place. */
#ifndef ONC_COMPONENT_NODE_H
#define ONC_COMPONENT_NODE_H

#include "component/rendezvous.h"

/* Each MPI session of a process uses files of its own. */
void onc_node_begin_session(void);

/* The rendezvous of this name among the job's ranks on this node, in this session. */
onc_rendezvous_t onc_node_rendezvous(const char *name);

#endif
