// Reductions and scans of bfloat16, whose running totals stay in registers of 32 bits.
#pragma once

#include "runtime/kernels/access.cuh"
#include "runtime/kernels/bfloat16.h"

#include <type_traits>

template <class Access>
constexpr bool is_of_bfloat16 =
    std::is_same_v<typename Access::elements, lanes<bf16, Access::elements::count>>;

template <class Op>
constexpr operator_t operator_of = std::is_same_v<Op, op_sum>    ? OPERATOR_sum
                                   : std::is_same_v<Op, op_prod> ? OPERATOR_prod
                                   : std::is_same_v<Op, op_min>  ? OPERATOR_min
                                                                 : OPERATOR_max;

// The totals of the elements that one access covers.
template <class Access>
struct totals_of {
    using numbers = typename Access::elements;
    using value = typename Access::value;
    static constexpr unsigned count = numbers::count;
    static constexpr unsigned per_vector = VECTOR_BYTES / sizeof(u32);

    u32 lane[count];

    static DEVICE totals_of widened(operator_t op, const value &loaded)
    {
        auto given = bits_as<numbers>(loaded);
        totals_of totals;
        UNROLL
        for (unsigned i = 0; i < count; i++) {
            totals.lane[i] = bfloat16_widen(op, given.lane[i].bits);
        }
        return totals;
    }

    DEVICE value narrowed(operator_t op) const
    {
        numbers result;
        UNROLL
        for (unsigned i = 0; i < count; i++) {
            result.lane[i].bits = bfloat16_narrow(op, lane[i]);
        }
        return bits_as<value>(result);
    }

    DEVICE void take_in(operator_t op, const totals_of &next)
    {
        UNROLL
        for (unsigned i = 0; i < count; i++) {
            lane[i] = bfloat16_combine(op, lane[i], next.lane[i]);
        }
    }

    template <class Piece>
    static DEVICE totals_of load_pieces(uint64_t address)
    {
        lanes<Piece, count * sizeof(u32) / sizeof(Piece)> pieces;
        UNROLL
        for (unsigned i = 0; i < pieces.count; i++) {
            pieces.lane[i] = *memory<Piece>(address + i * sizeof(Piece));
        }
        return bits_as<totals_of>(pieces);
    }

    // These two take either kind of address; see mark_as_totals.
    static DEVICE totals_of load(operator_t op, uint64_t address)
    {
        if (!holds_totals(address)) {
            return widened(op, Access::load(address));
        }
        if constexpr (count >= per_vector) {
            if (address_of_totals(address) % VECTOR_BYTES == 0) {
                return load_pieces<words>(address_of_totals(address));
            }
        }
        return load_pieces<u32>(address_of_totals(address));
    }

    DEVICE void store(operator_t op, uint64_t address) const
    {
        if (!holds_totals(address)) {
            Access::store(address, narrowed(op));
            return;
        }
        if constexpr (count >= per_vector) {
            if (address_of_totals(address) % VECTOR_BYTES == 0) {
                store_in_pieces<words>(address_of_totals(address), *this);
                return;
            }
        }
        store_in_pieces<u32>(address_of_totals(address), *this);
    }
};

// Like reduce_at in kernels.cu, it reads all sources before it writes a target.
template <class Access, unsigned InFlight>
DEVICE void reduce_bfloat16_at(operator_t op, const uint64_t *addresses, const task_t &task,
                               uint64_t offset)
{
    using totals = totals_of<Access>;
    const uint64_t *sources = addresses + task.first_source;
    totals total{};
    ROLLED
    for (unsigned first = 0; first < task.sources; first += InFlight) {
        typename Access::value loaded[InFlight] = {};
        UNROLL
        for (unsigned i = 0; i < InFlight; i++) {
            if (first + i < task.sources && !holds_totals(sources[first + i])) {
                loaded[i] = Access::load(sources[first + i] + offset);
            }
        }
        UNROLL
        for (unsigned i = 0; i < InFlight; i++) {
            if (first + i < task.sources) {
                totals next = holds_totals(sources[first + i])
                                  ? totals::load(op, sources[first + i] + offset)
                                  : totals::widened(op, loaded[i]);
                if (first + i == 0) {
                    total = next;
                } else {
                    total.take_in(op, next);
                }
            }
        }
    }
    ROLLED
    for (unsigned i = 0; i < task.targets; i++) {
        total.store(op, addresses[task.first_target + i] + offset);
    }
}

// Like scan_at in kernels.cu, it reads source i + 1 before it writes target i.
template <class Access>
DEVICE void scan_bfloat16_at(operator_t op, const uint64_t *addresses, const task_t &task,
                             uint64_t offset)
{
    using totals = totals_of<Access>;
    const uint64_t *sources = addresses + task.first_source;
    const uint64_t *targets = addresses + task.first_target;
    totals total = totals::load(op, sources[0] + offset);
    ROLLED
    for (unsigned i = 0; i < task.sources; i++) {
        totals next = i + 1 < task.sources ? totals::load(op, sources[i + 1] + offset) : total;
        if (targets[i] != 0) {
            total.store(op, targets[i] + offset);
        }
        total.take_in(op, next);
    }
}

template <class Op, class Access, unsigned InFlight>
DEVICE void fold_bfloat16_at(const uint64_t *addresses, const task_t &task, uint64_t offset)
{
    if (task.fold == FOLD_TOTAL) {
        reduce_bfloat16_at<Access, InFlight>(operator_of<Op>, addresses, task, offset);
    } else {
        scan_bfloat16_at<Access>(operator_of<Op>, addresses, task, offset);
    }
}
