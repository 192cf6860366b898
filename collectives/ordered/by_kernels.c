/* Within a node, by the exchange kernel. The GPU's context is current. */
#include "collectives/ordered/parts.h"

#include "collectives/agree/decision.h"
#include "runtime/kernels/module.h"
#include "runtime/util/hash.h"

#include <sys/param.h>

enum {
    /* Above this, an Allreduce saves more traffic by two launches than the second one costs. */
    LARGEST_IN_ONE_SHOT = 128 << 10,
    SHARE_ALIGNMENT = 512
};

/* A bit for each byte of 16: set for data, and clear for the padding within a pair. */
static uint16_t data_mask_of(element_t element)
{
    if (!onc_element_has_gap(element)) {
        return 0xffff;
    }
    return element == ELEMENT_i16_i32 ? 0xf3f3 : 0x0fff;
}

static void begin(const stream_comm_t *self, const ordered_call_t *call, bool reduces,
                  exchange_arguments_t *launch)
{
    reduction_t reduction = call->reduction;
    const uint64_t alike[] = {signature_of(call->call.kind, call->call.root, reduction),
                              call->call.common_bytes};
    *launch = self->inboxes.blank;
    launch->signature = (uint32_t)(hash_more(HASH_START, alike, sizeof alike) >> 32);
    launch->reduction = reduces ? (uint16_t)(reduction.op * ELEMENT_COUNT + reduction.element)
                                : (uint16_t)NO_REDUCTION;
    launch->data_mask = data_mask_of(reduction.element);
}

static void set_send(exchange_arguments_t *launch, int peer, uint64_t source, uint64_t bytes)
{
    launch->peers[peer].source = source;
    launch->peers[peer].sent_bytes = bytes;
}

static void set_receive(exchange_arguments_t *launch, int peer, uint64_t target, uint64_t bytes)
{
    launch->peers[peer].target = target;
    launch->peers[peer].received_bytes = bytes;
}

/* Adds the n-th message with each peer. Returns whether any has more. */
static bool add_nth(const ordered_call_t *call, towards_t towards, int n,
                    exchange_arguments_t *launch)
{
    int seen[EXCHANGE_RANKS] = {0};
    bool more = false;
    for (int i = 0, count = transfer_count(call, towards); i < count; i++) {
        transfer_t transfer = transfer_at(call, towards, i);
        if (transfer.bytes > 0 && seen[transfer.peer]++ == n) {
            (towards == TOWARDS_SOURCES ? set_receive : set_send)(launch, transfer.peer,
                                                                  transfer.address, transfer.bytes);
        }
        more |= seen[transfer.peer] > n + 1;
    }
    return more;
}

/* A launch has one message for each peer, so neighbours with several edges take several. */
static CUresult move(const stream_comm_t *self, const ordered_call_t *call)
{
    CUresult result = CUDA_SUCCESS;
    bool more = true;
    for (int n = 0; more && result == CUDA_SUCCESS; n++) {
        exchange_arguments_t launch;
        begin(self, call, false, &launch);
        more = add_nth(call, TOWARDS_DESTINATIONS, n, &launch);
        more |= add_nth(call, TOWARDS_SOURCES, n, &launch);
        result = onc_exchange_launch(&self->inboxes.kernels, self->stream, &launch,
                                     !patterns[call->call.kind].neighbors);
    }
    return result;
}

/* The stretch of the whole vector that a rank reduces. A `share` of 0 gives each rank all of it. */
typedef struct {
    uint64_t total, share;
} shares_t;

static uint64_t start_of(shares_t shares, int rank)
{
    return MIN(shares.total, shares.share * (uint64_t)rank);
}

static uint64_t bytes_of(shares_t shares, int rank)
{
    return shares.share == 0 ? shares.total : start_of(shares, rank + 1) - start_of(shares, rank);
}

static CUresult reduce_shares(const stream_comm_t *self, const ordered_call_t *call,
                              shares_t shares, uint64_t target)
{
    uint64_t input = (uintptr_t)call->buffers.input.side.buffer;
    exchange_arguments_t launch;
    begin(self, call, true, &launch);
    for (int peer = 0; peer < self->size; peer++) {
        set_send(&launch, peer, input + start_of(shares, peer), bytes_of(shares, peer));
        set_receive(&launch, peer, target, bytes_of(shares, self->rank));
    }
    return onc_exchange_launch(&self->inboxes.kernels, self->stream, &launch, true);
}

static CUresult gather_shares(const stream_comm_t *self, const ordered_call_t *call,
                              shares_t shares, uint64_t output)
{
    exchange_arguments_t launch;
    begin(self, call, false, &launch);
    for (int peer = 0; peer < self->size; peer++) {
        if (peer != self->rank) {
            set_send(&launch, peer, output + start_of(shares, self->rank),
                     bytes_of(shares, self->rank));
            set_receive(&launch, peer, output + start_of(shares, peer), bytes_of(shares, peer));
        }
    }
    return onc_exchange_launch(&self->inboxes.kernels, self->stream, &launch, true);
}

static CUresult reduce(const stream_comm_t *self, const ordered_call_t *call)
{
    uint64_t size = (uint64_t)self->size;
    uint64_t total = call->call.send.count * (uint64_t)type_extent(call->call.send.type);
    uint64_t output = (uintptr_t)call->buffers.output.side.buffer;
    if (patterns[call->call.kind].scatters_result) {
        return reduce_shares(self, call, (shares_t){total, total / size}, output);
    }
    if (size <= 2 || total <= LARGEST_IN_ONE_SHOT) {
        return reduce_shares(self, call, (shares_t){total, 0}, output);
    }
    shares_t shares = {total, roundup(howmany(total, size), SHARE_ALIGNMENT)};
    ONC_TRY(reduce_shares(self, call, shares, output + start_of(shares, self->rank)));
    return gather_shares(self, call, shares, output);
}

CUresult by_kernels_enqueue(const stream_comm_t *self, const ordered_call_t *call)
{
    return patterns[call->call.kind].reduces ? reduce(self, call) : move(self, call);
}
