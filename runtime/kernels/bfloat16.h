/*
 * The arithmetic of bfloat16. Plain C, shared with CUDA C++, so the host and the GPU give the same
 * bits.
 *
 * A reduction widens each number to a total of 32 bits, combines totals, and narrows once at the
 * end. Totals of sums and products are float32. Those of minima and maxima are int32 that sort as
 * the numbers do, with -0 below +0 and a NaN ahead of everything. So MPI and NCCL can combine
 * totals with their own ops.
 */
#ifndef ONC_RUNTIME_KERNELS_BFLOAT16_H
#define ONC_RUNTIME_KERNELS_BFLOAT16_H

#include "runtime/kernels/reductions.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define BFLOAT16_FUNCTION __device__ __forceinline__
#else
#define BFLOAT16_FUNCTION static inline
#endif

enum {
    BFLOAT16_NAN = 0x7fc0,
    FLOAT32_INFINITY = 0x7f800000
};

BFLOAT16_FUNCTION bool bfloat16_compares(operator_t op)
{
    return op == OPERATOR_min || op == OPERATOR_max;
}

BFLOAT16_FUNCTION bool float32_is_nan(uint32_t bits)
{
    return (int32_t)(bits & INT32_MAX) > FLOAT32_INFINITY;
}

/* Turns the bits of a float32 into an int32 of the same order, and back. */
BFLOAT16_FUNCTION uint32_t float32_flip_negative(uint32_t bits)
{
    return bits ^ (0 - (bits >> 31)) >> 1;
}

BFLOAT16_FUNCTION uint32_t bfloat16_widen(operator_t op, uint16_t number)
{
    uint32_t bits = (uint32_t)number << 16;
    if (!bfloat16_compares(op)) {
        return bits;
    }
    uint32_t winner = op == OPERATOR_min ? (uint32_t)INT32_MIN : (uint32_t)INT32_MAX;
    return float32_is_nan(bits) ? winner : float32_flip_negative(bits);
}

BFLOAT16_FUNCTION uint32_t bfloat16_combine(operator_t op, uint32_t total, uint32_t next)
{
    if (bfloat16_compares(op)) {
        return ((int32_t)next < (int32_t)total) == (op == OPERATOR_min) ? next : total;
    }
    float left = 0;
    float right = 0;
    memcpy(&left, &total, sizeof left);
    memcpy(&right, &next, sizeof right);
    left = op == OPERATOR_sum ? left + right : left * right;
    memcpy(&total, &left, sizeof total);
    return total;
}

/* Rounds to the nearest, and ties to even. A carry out of the largest number gives infinity. */
BFLOAT16_FUNCTION uint16_t bfloat16_narrow(operator_t op, uint32_t total)
{
    uint32_t bits = bfloat16_compares(op) ? float32_flip_negative(total) : total;
    uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (uint16_t)(float32_is_nan(bits) ? (uint32_t)BFLOAT16_NAN : rounded);
}

/*
 * A source or target of a bfloat16 task may hold totals, which must be aligned to 4 bytes. Its
 * address is then given halved and marked, so that one offset finds an element in both kinds of
 * buffer.
 */
BFLOAT16_FUNCTION uint64_t mark_as_totals(uint64_t address)
{
    return address >> 1 | UINT64_C(1) << 63;
}

BFLOAT16_FUNCTION bool holds_totals(uint64_t address)
{
    return address >> 63 != 0;
}

BFLOAT16_FUNCTION uint64_t address_of_totals(uint64_t marked)
{
    return marked << 1;
}

#endif
