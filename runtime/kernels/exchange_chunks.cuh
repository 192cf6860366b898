// The exchange kernel for messages of any size.
//
// In each round a block writes a chunk into every receiver's inbox, says so, waits for its own
// chunks and copies or reduces them. It waits only for the same lane of other ranks, and only after
// it has sent, so no cycle of waits can form.
#pragma once

#include "runtime/kernels/exchange_links.cuh"

namespace exchange
{

constexpr unsigned loads_in_flight = 4;

DEVICE uint64_t slot(const call_t &call, unsigned owner, unsigned sender, uint64_t number)
{
    uint64_t index =
        (uint64_t{blockIdx.x} * call.ranks + sender) * LINK_SLOTS + number % LINK_SLOTS;
    return call.peers[owner].inbox + sizeof(inbox_t) + index * CHUNK_BYTES;
}

// Threads take vectors of all peers at once, so that their accesses run side by side. This round's
// chunks begin at `start` in their messages.
template <class Visit>
DEVICE void for_own_vectors(const call_t &call, uint64_t start, unsigned thread, Visit visit)
{
    uint64_t left = call.longest - start;
    auto vectors = static_cast<unsigned>(
        ((left < CHUNK_BYTES ? left : uint64_t{CHUNK_BYTES}) + VECTOR_BYTES - 1) / VECTOR_BYTES);
    ROLLED
    for (unsigned item = thread; item < call.ranks * vectors; item += blockDim.x) {
        visit(item / vectors, uint64_t{item % vectors} * VECTOR_BYTES);
    }
}

DEVICE void write_chunks(const call_t &call, const lane_t &lane, uint64_t start, unsigned thread)
{
    for_own_vectors(call, start, thread, [&](unsigned peer, uint64_t within) {
        uint64_t bytes = call.peers[peer].sent_bytes;
        if (start + within < bytes) {
            *memory<words>(slot(call, peer, call.self, lane.sent[peer]) + within) = load_masked(
                call.peers[peer].source + start + within, mask_of(call, bytes - start - within));
        }
    });
}

DEVICE void copy_chunks(const call_t &call, const lane_t &lane, uint64_t start, unsigned thread)
{
    for_own_vectors(call, start, thread, [&](unsigned peer, uint64_t within) {
        uint64_t bytes = call.peers[peer].received_bytes;
        if (start + within < bytes) {
            store_masked(call.peers[peer].target + start + within,
                         mask_of(call, bytes - start - within),
                         *memory<words>(slot(call, call.self, peer, lane.received[peer]) + within));
        }
    });
}

// In rank order, as on the other routes.
DEVICE words reduce_vector(const call_t &call, const lane_t &lane, uint64_t within)
{
    if (reduces_bfloat16(call)) {
        return fold_bfloat16(call, [&](unsigned peer) {
            return *memory<words>(slot(call, call.self, peer, lane.received[peer]) + within);
        });
    }
    words total{};
    ROLLED
    for (unsigned first = 0; first < call.ranks; first += loads_in_flight) {
        words loaded[loads_in_flight] = {};
        UNROLL
        for (unsigned i = 0; i < loads_in_flight; i++) {
            if (first + i < call.ranks) {
                loaded[i] = *memory<words>(
                    slot(call, call.self, first + i, lane.received[first + i]) + within);
            }
        }
        // Shifting keeps the array in registers, with one copy of the long switch.
        ROLLED
        for (unsigned peer = first; peer < first + loads_in_flight && peer < call.ranks; peer++) {
            total = peer == 0 ? loaded[0] : fold(call.reduction, total, loaded[0]);
            UNROLL
            for (unsigned i = 0; i + 1 < loads_in_flight; i++) {
                loaded[i] = loaded[i + 1];
            }
        }
    }
    return total;
}

DEVICE void reduce_chunks(const call_t &call, const lane_t &lane, uint64_t start, unsigned thread)
{
    uint64_t bytes = call.peers[0].received_bytes;
    ROLLED
    for (uint64_t within = uint64_t{thread} * VECTOR_BYTES;
         within < CHUNK_BYTES && start + within < bytes;
         within += uint64_t{blockDim.x} * VECTOR_BYTES) {
        store_masked(call.peers[0].target + start + within, mask_of(call, bytes - start - within),
                     reduce_vector(call, lane, within));
    }
}

DEVICE void announce(const call_t &call, lane_t &lane, unsigned peer)
{
    uint64_t number = lane.sent[peer]++;
    fence(call);
    post(arrival(call, peer, call.self, number),
         announcement(call, call.peers[peer].sent_bytes, number));
    memory<link_end_t>(link_end(call, call.self, peer))->sent = number + 1;
}

DEVICE bool await_chunk(const call_t &call, const lane_t &lane, unsigned peer)
{
    uint64_t number = lane.received[peer];
    uint64_t expected = announcement(call, call.peers[peer].received_bytes, number);
    uint64_t word = 0;
    bool arrived = await(call, peer, [&] {
        word = poll(arrival(call, call.self, peer, number));
        return have_one_number(word, expected);
    });
    if (arrived && word != expected) {
        return report_mismatch(call, peer);
    }
    fence(call);
    return arrived;
}

DEVICE bool run_round(const call_t &call, lane_t &lane, uint64_t start)
{
    auto sends = [&](unsigned peer) {
        return peer < call.ranks && start < call.peers[peer].sent_bytes;
    };
    auto receives = [&](unsigned peer) {
        return peer < call.ranks && start < call.peers[peer].received_bytes;
    };
    block_step([&](unsigned peer) {
        if (sends(peer) && !await_room(call, peer, lane.sent[peer])) {
            lane.failed = true;
        }
    });
    if (lane.failed) {
        return false;
    }
    block_step([&](unsigned thread) { write_chunks(call, lane, start, thread); });
    block_step([&](unsigned peer) {
        if (sends(peer)) {
            announce(call, lane, peer);
        }
    });
    block_step([&](unsigned peer) {
        if (receives(peer) && !await_chunk(call, lane, peer)) {
            lane.failed = true;
        }
    });
    if (lane.failed) {
        return false;
    }
    block_step([&](unsigned thread) {
        if (call.reduction == NO_REDUCTION) {
            copy_chunks(call, lane, start, thread);
        } else {
            reduce_chunks(call, lane, start, thread);
        }
    });
    block_step([&](unsigned peer) {
        if (receives(peer)) {
            acknowledge(call, lane, peer, true);
        }
    });
    return true;
}

} // namespace exchange

KERNEL(onc_exchange_chunks, exchange_arguments_t)
{
    using namespace exchange;
    SHARED lane_t lane;
    SHARED bool failed_earlier;
    block_step([&](unsigned peer) {
        if (peer < arguments.ranks) {
            const auto *end = memory<link_end_t>(link_end(arguments, arguments.self, peer));
            lane.sent[peer] = end->sent;
            lane.received[peer] = end->received;
        }
        if (peer == 0) {
            lane.failed = false;
            failed_earlier = poll(failure_word(arguments)) != 0;
        }
    });
    for (uint64_t start = uint64_t{blockIdx.x} * CHUNK_BYTES;
         start < arguments.longest && !failed_earlier;
         start += uint64_t{arguments.lanes} * CHUNK_BYTES) {
        if (!run_round(arguments, lane, start)) {
            report(failure_word(arguments), 1);
            return;
        }
    }
}
