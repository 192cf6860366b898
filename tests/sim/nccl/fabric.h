/* How a communicator's ranks reach one another: a shared file with a mailbox for each pair.
 * A file works across network namespaces. It is unlinked as soon as all ranks have it. */
#ifndef ONC_SIM_NCCL_FABRIC_H
#define ONC_SIM_NCCL_FABRIC_H

#include "tests/sim/bridge.h"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop
#include <stdatomic.h>

typedef enum {
    CALL_ALL_REDUCE,
    CALL_REDUCE,
    CALL_REDUCE_SCATTER,
    CALL_BROADCAST,
    CALL_ALL_GATHER,
    CALL_SEND
} call_t;

/* What both ends of a message must agree on. A receive has the label of its send. */
typedef struct {
    uint64_t count;
    call_t call;
    ncclDataType_t type;
    ncclRedOp_t op;
    int root;
} label_t;

typedef struct {
    atomic_uint doorbell;
    atomic_bool left, has_split;
    atomic_bool wants_tree, wants_ring[2]; /* the ring for the parent, and for its child */
    bool has_bad_p2p; /* it would use peer access that a cgroup forbids, or that goes astray */
    CUuuid uuid;
    char host[256];
} member_t;

typedef struct {
    atomic_bool full;
    atomic_bool wants_to_send, wants_to_receive;
    label_t label;
    bool from_child;
    _Alignas(64) char data[];
} mailbox_t;

typedef struct {
    atomic_int ranks, joined;
    member_t members[];
} roster_t;

typedef struct {
    int rank, ranks;
    ncclUniqueId id; /* the file's path */
    roster_t *roster;
    size_t file_bytes, mailbox_bytes;
} fabric_t;

ncclResult_t fabric_name(ncclUniqueId *id);
ncclResult_t fabric_join(fabric_t *fabric, CUuuid uuid);

/* ncclInProgress until all have joined; ncclInvalidUsage if two share a GPU. */
ncclResult_t fabric_state(const fabric_t *fabric);
void fabric_leave(fabric_t *fabric);

mailbox_t *fabric_mailbox(const fabric_t *fabric, int from, int to);
size_t fabric_capacity(const fabric_t *fabric);
bool fabric_same_host(const fabric_t *fabric, int one, int other);

/* Read the doorbell, look for news, then sleep: a ring in between cuts the sleep short. */
unsigned fabric_doorbell(const fabric_t *fabric);
void fabric_sleep(const fabric_t *fabric, unsigned doorbell);
void fabric_ring(const fabric_t *fabric, int rank);
void fabric_ring_all(const fabric_t *fabric);

#endif
