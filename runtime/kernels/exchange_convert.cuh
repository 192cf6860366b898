// Widens bfloat16 for NCCL, and narrows what NCCL has made of it. It waits for no other rank.
#pragma once

#include "runtime/kernels/bfloat16.cuh"
#include "runtime/kernels/exchange_arguments.h"

// Each thread has one vector's worth of a row.
KERNEL(onc_exchange_convert, conversion_t)
{
    auto op = static_cast<operator_t>(arguments.op);
    uint64_t at = (uint64_t{blockIdx.x} * blockDim.x + threadIdx.x) * VECTOR_BYTES;
    uint64_t from = arguments.from + blockIdx.y * arguments.from_stride;
    uint64_t to = arguments.to + blockIdx.y * arguments.bytes;
    if (at + VECTOR_BYTES <= arguments.bytes && (from | to) % VECTOR_BYTES == 0) {
        totals_of<aligned_access<bf16>>::load(op, from + at).store(op, to + at);
        return;
    }
    ROLLED
    for (uint64_t end = at + VECTOR_BYTES; at < end && at < arguments.bytes; at += sizeof(bf16)) {
        totals_of<single_access<bf16>>::load(op, from + at).store(op, to + at);
    }
}
