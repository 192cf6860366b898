// The one kernel that waits for other ranks on the GPU; exchange_arguments.h has the layout.
//
// In each round a block writes a chunk into every receiver's inbox, says so, waits for its own
// chunks and copies or reduces them. It waits only for the same lane of other ranks, and only after
// it has sent, so no cycle of waits can form.
#include "runtime/kernels/access.cuh"
#include "runtime/kernels/exchange_arguments.h"
#include "runtime/kernels/reductions.h"

#include <stddef.h>

namespace exchange
{

using call_t = exchange_arguments_t;

constexpr unsigned polls_per_report = 1024;
constexpr unsigned loads_in_flight = 4;
constexpr uint32_t whole_vector = 0xffff;

// What the threads of a block share. Thread p alone writes the entries for peer p.
struct lane_t {
    uint64_t sent[EXCHANGE_RANKS], received[EXCHANGE_RANKS];
    bool failed;
};

// The end that `owner` has of its link with `peer`.
DEVICE uint64_t link_end(const call_t &call, unsigned owner, unsigned peer)
{
    return call.peers[owner].inbox + offsetof(inbox_t, links) +
           (uint64_t{blockIdx.x} * EXCHANGE_RANKS + peer) * sizeof(link_end_t);
}

DEVICE uint64_t slot(const call_t &call, unsigned owner, unsigned sender, uint64_t number)
{
    uint64_t index =
        (uint64_t{blockIdx.x} * call.ranks + sender) * LINK_SLOTS + number % LINK_SLOTS;
    return call.peers[owner].inbox + sizeof(inbox_t) + index * CHUNK_BYTES;
}

DEVICE uint64_t arrival(const call_t &call, unsigned owner, unsigned sender, uint64_t number)
{
    return link_end(call, owner, sender) + number % LINK_SLOTS * sizeof(uint64_t);
}

DEVICE uint32_t signature_of(const call_t &call, uint64_t bytes)
{
    return call.signature + static_cast<uint32_t>(bytes);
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
        ONC_REDUCTIONS(FOLD)
#undef FOLD
    default:
        return total;
    }
}

// The vectors in the longest of this round's chunks, which begin at `start` in their messages.
DEVICE unsigned vectors_from(const call_t &call, uint64_t start)
{
    uint64_t left = call.longest - start;
    return static_cast<unsigned>(
        ((left < CHUNK_BYTES ? left : uint64_t{CHUNK_BYTES}) + VECTOR_BYTES - 1) / VECTOR_BYTES);
}

// Threads take vectors of all peers at once, so that a small call makes its accesses side by side.
DEVICE void write_chunks(const call_t &call, const lane_t &lane, uint64_t start, unsigned thread)
{
    unsigned vectors = vectors_from(call, start);
    ROLLED
    for (unsigned item = thread; item < call.ranks * vectors; item += blockDim.x) {
        unsigned peer = item / vectors;
        uint64_t within = uint64_t{item % vectors} * VECTOR_BYTES;
        uint64_t bytes = call.peers[peer].sent_bytes;
        if (start + within < bytes) {
            *memory<words>(slot(call, peer, call.self, lane.sent[peer]) + within) = load_masked(
                call.peers[peer].source + start + within, mask_of(call, bytes - start - within));
        }
    }
}

DEVICE void copy_chunks(const call_t &call, const lane_t &lane, uint64_t start, unsigned thread)
{
    unsigned vectors = vectors_from(call, start);
    ROLLED
    for (unsigned item = thread; item < call.ranks * vectors; item += blockDim.x) {
        unsigned peer = item / vectors;
        uint64_t within = uint64_t{item % vectors} * VECTOR_BYTES;
        uint64_t bytes = call.peers[peer].received_bytes;
        if (start + within < bytes) {
            store_masked(call.peers[peer].target + start + within,
                         mask_of(call, bytes - start - within),
                         *memory<words>(slot(call, call.self, peer, lane.received[peer]) + within));
        }
    }
}

// In rank order, as on the other routes.
DEVICE words reduce_vector(const call_t &call, const lane_t &lane, uint64_t within)
{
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

// The receiver's fence comes before its count, and no write of ours can pass a wait that it depends
// on, so this needs no fence of its own.
DEVICE bool await_room(const call_t &call, const lane_t &lane, unsigned peer)
{
    uint64_t consumed = link_end(call, call.self, peer) + offsetof(link_end_t, consumed);
    return await(call, peer, [&] { return lane.sent[peer] - poll(consumed) < LINK_SLOTS; });
}

DEVICE void announce(const call_t &call, lane_t &lane, unsigned peer)
{
    uint64_t number = lane.sent[peer]++;
    uint64_t signature = signature_of(call, call.peers[peer].sent_bytes);
    fence(call);
    post(arrival(call, peer, call.self, number),
         signature << 32 | static_cast<uint32_t>(number + 1));
    memory<link_end_t>(link_end(call, call.self, peer))->sent = number + 1;
}

// After a mismatch it waits for the host, which may rather end the job than let it read the result.
DEVICE bool await_chunk(const call_t &call, const lane_t &lane, unsigned peer)
{
    uint64_t number = lane.received[peer];
    uint64_t word = 0;
    bool arrived = await(call, peer, [&] {
        word = poll(arrival(call, call.self, peer, number));
        return static_cast<uint32_t>(word) == static_cast<uint32_t>(number + 1);
    });
    if (arrived && word >> 32 != signature_of(call, call.peers[peer].received_bytes)) {
        report(call.status + offsetof(exchange_status_t, mismatch), peer + 1);
        return await(call, peer, [] { return false; });
    }
    fence(call);
    return arrived;
}

DEVICE void acknowledge(const call_t &call, lane_t &lane, unsigned peer)
{
    uint64_t count = ++lane.received[peer];
    fence(call);
    post(link_end(call, peer, call.self) + offsetof(link_end_t, consumed), count);
    memory<link_end_t>(link_end(call, call.self, peer))->received = count;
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
        if (sends(peer) && !await_room(call, lane, peer)) {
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
            acknowledge(call, lane, peer);
        }
    });
    return true;
}

} // namespace exchange

KERNEL(onc_exchange, exchange_arguments_t)
{
    using namespace exchange;
    SHARED lane_t lane;
    SHARED bool failed_earlier;
    uint64_t failed = arguments.peers[arguments.self].inbox + offsetof(inbox_t, failed);
    block_step([&](unsigned peer) {
        if (peer < arguments.ranks) {
            const auto *end = memory<link_end_t>(link_end(arguments, arguments.self, peer));
            lane.sent[peer] = end->sent;
            lane.received[peer] = end->received;
        }
        if (peer == 0) {
            lane.failed = false;
            failed_earlier = poll(failed) != 0;
        }
    });
    for (uint64_t start = uint64_t{blockIdx.x} * CHUNK_BYTES;
         start < arguments.longest && !failed_earlier;
         start += uint64_t{arguments.lanes} * CHUNK_BYTES) {
        if (!run_round(arguments, lane, start)) {
            report(failed, 1);
            return;
        }
    }
}
