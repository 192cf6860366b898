// The exchange kernel for small messages, where fences would take most of the time.
//
// It needs none, because each packet shows by its stamp whether it has arrived: an aligned access
// of 8 bytes is never torn, between GPUs either (PTX ISA, "Memory Consistency Model"). One block
// runs it, with a thread for each vector of each peer.
#pragma once

#include "runtime/kernels/exchange_links.cuh"

namespace exchange
{

// One thread's vector.
struct item_t {
    unsigned peer;
    uint64_t within;
};

DEVICE unsigned vectors_per_peer(const call_t &call)
{
    return static_cast<unsigned>((call.longest + VECTOR_BYTES - 1) / VECTOR_BYTES);
}

template <class Step>
DEVICE void item_step(const call_t &call, Step step)
{
    block_step([&](unsigned thread) {
        unsigned vectors = vectors_per_peer(call);
        if (thread < call.ranks * vectors) {
            step(thread, item_t{thread / vectors, uint64_t{thread % vectors} * VECTOR_BYTES});
        }
    });
}

// Never 0, which is what wiping leaves.
DEVICE uint64_t stamp_of(uint64_t number)
{
    return 1 + number % PACKET_STAMPS;
}

DEVICE uint64_t packet_offset(item_t item, unsigned word)
{
    return item.within / VECTOR_BYTES * sizeof(packets_t) + word * sizeof(uint64_t);
}

// All loads come before the first use of one, so that they take the time of one.
DEVICE bool send_packets(const call_t &call, lane_t &lane, item_t item)
{
    const auto &message = call.peers[item.peer];
    bool sends = item.within < message.sent_bytes;
    const auto *end = memory<link_end_t>(link_end(call, call.self, item.peer));
    uint64_t number = end->sent;
    uint64_t received = end->received;
    uint64_t consumed = poll(consumed_word(call, call.self, item.peer));
    uint64_t failed = poll(failure_word(call));
    words data = sends ? load_masked(message.source + item.within,
                                     mask_of(call, message.sent_bytes - item.within))
                       : words{};
    if (item.within == 0) {
        lane.sent[item.peer] = number;
        lane.received[item.peer] = received;
    }
    if (failed != 0 || !sends) {
        return failed == 0;
    }
    if (number - consumed >= LINK_SLOTS && (lane.failed || !await_room(call, item.peer, number))) {
        return false;
    }
    uint64_t packets = packets_of(call, item.peer, call.self, number);
    UNROLL
    for (unsigned w = 0; w < 4; w++) {
        report(packets + packet_offset(item, w), stamp_of(number) << 32 | data.word[w]);
    }
    if (item.within == 0) {
        report(arrival(call, item.peer, call.self, number),
               announcement(call, message.sent_bytes, number));
    }
    return true;
}

// The announcement tells only whether both ranks mean the same call. It is enough that one thread
// waits for it, but any may be waiting for packets that a different call will never send.
DEVICE bool receive_packets(const call_t &call, const lane_t &lane, item_t item, words &data)
{
    uint64_t number = lane.received[item.peer];
    uint64_t expected = announcement(call, call.peers[item.peer].received_bytes, number);
    uint64_t packets = packets_of(call, call.self, item.peer, number);
    bool differs = false;
    words found{};
    bool arrived = await(call, item.peer, [&] {
        uint64_t word = poll(arrival(call, call.self, item.peer, number));
        uint64_t polled[4];
        UNROLL
        for (unsigned w = 0; w < 4; w++) {
            polled[w] = poll(packets + packet_offset(item, w));
        }
        bool whole = item.within != 0 || word == expected;
        UNROLL
        for (unsigned w = 0; w < 4; w++) {
            whole &= polled[w] >> 32 == stamp_of(number);
            found.word[w] = static_cast<u32>(polled[w]);
        }
        differs = have_one_number(word, expected) && word != expected;
        return whole || differs;
    });
    data = found;
    return differs ? report_mismatch(call, item.peer) : arrived;
}

DEVICE void count_packets(const call_t &call, lane_t &lane, unsigned peer)
{
    if (call.peers[peer].sent_bytes > 0) {
        memory<link_end_t>(link_end(call, call.self, peer))->sent = lane.sent[peer] + 1;
    }
    if (call.peers[peer].received_bytes > 0) {
        acknowledge(call, lane, peer, false);
    }
}

// In a reduction, rank 0's threads fold in the vectors of the others, in rank order.
DEVICE void deliver(const call_t &call, item_t item, const words *received)
{
    const auto &message = call.peers[item.peer];
    bool reduces = call.reduction != NO_REDUCTION;
    if (item.within >= message.received_bytes || (reduces && item.peer != 0)) {
        return;
    }
    auto vector_of = [&](unsigned peer) {
        return received[uint64_t{peer} * vectors_per_peer(call)];
    };
    words total = received[0];
    if (reduces_bfloat16(call)) {
        total = fold_bfloat16(call, vector_of);
    } else {
        ROLLED
        for (unsigned peer = 1; reduces && peer < call.ranks; peer++) {
            total = fold(call.reduction, total, vector_of(peer));
        }
    }
    store_masked(message.target + item.within, mask_of(call, message.received_bytes - item.within),
                 total);
}

} // namespace exchange

KERNEL(onc_exchange_packets, exchange_arguments_t)
{
    using namespace exchange;
    SHARED lane_t lane;
    SHARED words received[PACKET_VECTORS];
    block_step([&](unsigned thread) {
        if (thread == 0) {
            lane.failed = false;
        }
    });
    item_step(arguments, [&](unsigned, item_t item) {
        if (!send_packets(arguments, lane, item)) {
            lane.failed = true;
        }
    });
    item_step(arguments, [&](unsigned thread, item_t item) {
        if (!lane.failed && item.within < arguments.peers[item.peer].received_bytes &&
            !receive_packets(arguments, lane, item, received[thread])) {
            lane.failed = true;
        }
    });
    if (lane.failed) {
        report(failure_word(arguments), 1);
        return;
    }
    item_step(arguments, [&](unsigned thread, item_t item) {
        if (item.within == 0) {
            count_packets(arguments, lane, item.peer);
        }
        deliver(arguments, item, received + thread);
    });
}
