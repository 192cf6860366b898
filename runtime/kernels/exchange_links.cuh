// What both exchange kernels do with links and buffers; exchange_arguments.h has the layout.
#pragma once

#include "runtime/kernels/bfloat16.cuh"
#include "runtime/kernels/exchange_arguments.h"
#include "runtime/kernels/reductions.h"

#include <stddef.h>

namespace exchange
{

using call_t = exchange_arguments_t;

constexpr unsigned polls_per_report = 1024;
constexpr uint32_t whole_vector = 0xffff;

// What the threads of a block share. One thread for each peer writes its entries.
struct lane_t {
    uint64_t sent[EXCHANGE_RANKS], received[EXCHANGE_RANKS];
    volatile bool failed; // any thread may set it
};

// The end that `owner` has of its link with `peer`.
DEVICE uint64_t link_end(const call_t &call, unsigned owner, unsigned peer)
{
    return call.peers[owner].inbox + offsetof(inbox_t, links) +
           (uint64_t{blockIdx.x} * EXCHANGE_RANKS + peer) * sizeof(link_end_t);
}

DEVICE uint64_t failure_word(const call_t &call)
{
    return call.peers[call.self].inbox + offsetof(inbox_t, failed);
}

DEVICE uint64_t packets_of(const call_t &call, unsigned owner, unsigned sender, uint64_t number)
{
    uint64_t first =
        number % LINK_SLOTS * PACKET_VECTORS + uint64_t{sender} * (PACKET_VECTORS / call.ranks);
    return call.peers[owner].inbox + offsetof(inbox_t, packets) + first * sizeof(packets_t);
}

DEVICE uint64_t arrival(const call_t &call, unsigned owner, unsigned sender, uint64_t number)
{
    return link_end(call, owner, sender) + number % LINK_SLOTS * sizeof(uint64_t);
}

DEVICE void fence(const call_t &call)
{
    if (call.system_scope != 0) {
        fence_system();
    } else {
        fence_gpu();
    }
}

// False if the host has given up.
template <class Ready>
DEVICE bool await(const call_t &call, unsigned peer, Ready ready)
{
    uint64_t waiting = call.status + offsetof(exchange_status_t, waits) + peer * sizeof(uint64_t);
    bool reported = false;
    for (unsigned polls = 1; !ready(); polls++) {
        if (polls % polls_per_report == 0) {
            if (poll(call.status + offsetof(exchange_status_t, give_up)) != 0) {
                return false;
            }
            if (poll(waiting) == 0) {
                report(waiting, 1);
            }
            reported = true;
        }
        relax();
    }
    if (reported) {
        report(waiting, 0);
    }
    return true;
}

// The program's buffers may have any alignment. `mask` has a bit for each byte that is theirs.
DEVICE words load_masked(uint64_t address, uint32_t mask)
{
    if (mask == whole_vector && address % VECTOR_BYTES == 0) {
        return *memory<words>(address);
    }
    words loaded{};
    UNROLL
    for (unsigned w = 0; w < 4; w++, mask >>= 4, address += sizeof(u32)) {
        if ((mask & 15) == 15 && address % sizeof(u32) == 0) {
            loaded.word[w] = *memory<u32>(address);
            continue;
        }
        UNROLL
        for (unsigned b = 0; b < sizeof(u32); b++) {
            loaded.word[w] |= (mask >> b & 1) != 0 ? u32{*memory<u8>(address + b)} << 8 * b : 0;
        }
    }
    return loaded;
}

DEVICE void store_masked(uint64_t address, uint32_t mask, const words &stored)
{
    if (mask == whole_vector && address % VECTOR_BYTES == 0) {
        *memory<words>(address) = stored;
        return;
    }
    UNROLL
    for (unsigned w = 0; w < 4; w++, mask >>= 4, address += sizeof(u32)) {
        if ((mask & 15) == 15 && address % sizeof(u32) == 0) {
            *memory<u32>(address) = stored.word[w];
            continue;
        }
        UNROLL
        for (unsigned b = 0; b < sizeof(u32); b++) {
            if ((mask >> b & 1) != 0) {
                *memory<u8>(address + b) = static_cast<u8>(stored.word[w] >> 8 * b);
            }
        }
    }
}

DEVICE uint32_t mask_of(const call_t &call, uint64_t bytes_left)
{
    return call.data_mask & (bytes_left >= VECTOR_BYTES ? whole_vector : (1U << bytes_left) - 1);
}

DEVICE words fold(unsigned reduction, const words &total, const words &next)
{
    switch (reduction) {
#define FOLD(op, element)                                                                          \
    case OPERATOR_##op *ELEMENT_COUNT + ELEMENT_##element:                                         \
        return combine<op_##op, aligned_access<element>>(total, next);
        ONC_PLAIN_REDUCTIONS(FOLD)
#undef FOLD
    default:
        return total;
    }
}

DEVICE bool reduces_bfloat16(const call_t &call)
{
    return call.reduction != NO_REDUCTION && call.reduction % ELEMENT_COUNT == ELEMENT_bf16;
}

// Folds the vectors of all ranks, in rank order, and rounds once.
template <class VectorOf>
DEVICE words fold_bfloat16(const call_t &call, VectorOf vector_of)
{
    using totals = totals_of<aligned_access<bf16>>;
    auto op = static_cast<operator_t>(call.reduction / ELEMENT_COUNT);
    totals total = totals::widened(op, vector_of(0));
    ROLLED
    for (unsigned peer = 1; peer < call.ranks; peer++) {
        total.take_in(op, totals::widened(op, vector_of(peer)));
    }
    return total.narrowed(op);
}

DEVICE uint64_t consumed_word(const call_t &call, unsigned owner, unsigned peer)
{
    return link_end(call, owner, peer) + offsetof(link_end_t, consumed);
}

// The receiver counts only what it has read, and no write of ours can pass a wait that it depends
// on, so this needs no fence of its own.
DEVICE bool await_room(const call_t &call, unsigned peer, uint64_t number)
{
    return await(call, peer,
                 [&] { return number - poll(consumed_word(call, call.self, peer)) < LINK_SLOTS; });
}

DEVICE uint64_t announcement(const call_t &call, uint64_t bytes, uint64_t number)
{
    return uint64_t{call.signature + static_cast<uint32_t>(bytes)} << 32 |
           static_cast<uint32_t>(number + 1);
}

DEVICE bool have_one_number(uint64_t one, uint64_t other)
{
    return static_cast<uint32_t>(one) == static_cast<uint32_t>(other);
}

// Waits for the host, which may end the job before the program can read a wrong result.
DEVICE bool report_mismatch(const call_t &call, unsigned peer)
{
    report(call.status + offsetof(exchange_status_t, mismatch), peer + 1);
    return await(call, peer, [] { return false; });
}

// Stamps wrap around, so old packets are wiped from a slot before their stamp is used again.
DEVICE bool is_due_for_wiping(uint64_t number)
{
    return blockIdx.x == 0 && number % PACKET_STAMPS >= PACKET_STAMPS - LINK_SLOTS;
}

DEVICE void wipe_packets(const call_t &call, unsigned peer, uint64_t number)
{
    uint64_t first = packets_of(call, call.self, peer, number);
    ROLLED
    for (uint64_t at = 0; at < PACKET_VECTORS / call.ranks * sizeof(packets_t);
         at += sizeof(words)) {
        *memory<words>(first + at) = words{};
    }
}

// Gives the slot back. Plain loads of it, unlike polls that have succeeded, need a fence first.
DEVICE void acknowledge(const call_t &call, lane_t &lane, unsigned peer, bool read_plainly)
{
    uint64_t number = lane.received[peer]++;
    if (is_due_for_wiping(number)) {
        wipe_packets(call, peer, number);
    }
    if (read_plainly || is_due_for_wiping(number)) {
        fence(call);
        post(consumed_word(call, peer, call.self), number + 1);
    } else {
        report(consumed_word(call, peer, call.self), number + 1);
    }
    memory<link_end_t>(link_end(call, call.self, peer))->received = number + 1;
}

} // namespace exchange
