#include "tests/sim/nccl/transfer.h"

#include "tests/sim/nccl/reduce.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define LABEL_FORMAT "%s(count %" PRIu64 ", datatype %d, op %d, root %d)"
#define LABEL_VALUES(label)                                                                        \
    call_name((label)->call), (label)->count, (label)->type, (label)->op, (label)->root

static mailbox_t *mailbox_of(const transfer_t *transfer)
{
    const fabric_t *fabric = &transfer->operation->comm->fabric;
    return transfer->direction == SEND ? fabric_mailbox(fabric, fabric->rank, transfer->peer)
                                       : fabric_mailbox(fabric, transfer->peer, fabric->rank);
}

static void take(const transfer_t *transfer, const mailbox_t *box, size_t bytes)
{
    const label_t *mine = &transfer->operation->label;
    if (memcmp(mine, &box->label, sizeof *mine) != 0) {
        onc_sim_abort("NCCL operations do not match: rank %d expects " LABEL_FORMAT
                      " but rank %d has " LABEL_FORMAT,
                      transfer->operation->comm->fabric.rank, LABEL_VALUES(mine), transfer->peer,
                      LABEL_VALUES(&box->label));
    }
    if (box->from_child != transfer->operation->comm->is_child) {
        onc_sim_abort("an NCCL operation is on a parent on one rank, and on its child on another");
    }
    if (bytes > 0 && transfer->direction == RECEIVE) {
        memcpy(transfer->data + transfer->moved, box->data, bytes);
    } else if (bytes > 0) {
        reduce_into(transfer->data + transfer->moved, box->data, bytes, mine->type, mine->op);
    }
}

static void post(const transfer_t *transfer, mailbox_t *box, size_t bytes)
{
    box->label = transfer->operation->label;
    box->from_child = transfer->operation->comm->is_child;
    if (bytes > 0) {
        memcpy(box->data, transfer->data + transfer->moved, bytes);
    }
}

/* Returns whether anything happened. */
static bool advance(transfer_t *transfer)
{
    const fabric_t *fabric = &transfer->operation->comm->fabric;
    mailbox_t *box = mailbox_of(transfer);
    const bool sends = transfer->direction == SEND;
    if (box->full == sends) {
        return false;
    }
    if (transfer->started && transfer->moved == transfer->bytes) {
        return transfer->finished = true;
    }
    const size_t bytes = MIN(transfer->bytes - transfer->moved, fabric_capacity(fabric));
    if (sends) {
        post(transfer, box, bytes);
    } else {
        take(transfer, box, bytes);
    }
    transfer->moved += bytes;
    transfer->started = true;
    transfer->finished = !sends && transfer->moved == transfer->bytes;
    box->full = sends;
    fabric_ring(fabric, transfer->peer);
    return true;
}

static bool has_its_turn(const transfer_t *first, const transfer_t *transfer)
{
    for (; first < transfer; first++) {
        if (!first->finished && first->operation->comm == transfer->operation->comm &&
            first->peer == transfer->peer && first->direction == transfer->direction) {
            return false;
        }
    }
    return true;
}

/* A network reports that a peer has gone. NVLink does not: there the wait never ends. */
static bool peer_hung_up(const transfer_t *transfer)
{
    const fabric_t *fabric = &transfer->operation->comm->fabric;
    return fabric->roster->members[transfer->peer].left &&
           !fabric_same_host(fabric, fabric->rank, transfer->peer);
}

static bool advance_all(transfer_t *transfers, size_t count)
{
    bool advanced = false;
    for (transfer_t *transfer = transfers; transfer < transfers + count; transfer++) {
        if (transfer->finished || !has_its_turn(transfers, transfer)) {
            continue;
        }
        const bool hung_up = peer_hung_up(transfer);
        if (advance(transfer)) {
            advanced = true;
        } else if (hung_up) {
            transfer->operation->comm->error = ncclRemoteError;
        }
    }
    return advanced;
}

bool keep_waiting(ncclComm_t comm, unsigned doorbell)
{
    if (comm->aborted || onc_sim_cancelled(comm->lease.context)) {
        return false;
    }
    fabric_sleep(&comm->fabric, doorbell);
    return true;
}

bool transfer_all(transfer_t *transfers, size_t count)
{
    while (count > 0) {
        if (transfers->finished) {
            transfers++, count--;
            continue;
        }
        ncclComm_t comm = transfers->operation->comm;
        const unsigned doorbell = fabric_doorbell(&comm->fabric);
        if (comm->aborted || (!advance_all(transfers, count) && !keep_waiting(comm, doorbell))) {
            return false;
        }
    }
    return true;
}
