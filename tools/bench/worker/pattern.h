/* What a buffer holds, as a function of the position: one definition for the CPU and the GPU. */
#ifndef BENCH_PATTERN_H
#define BENCH_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define EITHER_SIDE static inline __device__
#else
#define EITHER_SIDE static inline
#endif

#define POISON 0xff

typedef enum {
    ELEMENT_INT8 = 1, /* each value is the element's size */
    ELEMENT_FLOAT16 = 2,
    ELEMENT_FLOAT32 = 4,
    ELEMENT_FLOAT64 = 8
} element_t;

/* Block b of the buffer is the sum of `summed` ranks' inputs, beginning with rank `first` + b,
 * from position `offset` on. With a stride of 2 each element is followed by a poisoned gap. */
typedef struct {
    size_t count, block, offset;
    unsigned first, summed, stride, seed;
    element_t element;
} pattern_t;

/* From 1 to 7: never zero, and sums are exact in every element type and in any order. */
EITHER_SIDE unsigned input_value(unsigned rank, size_t position, unsigned seed)
{
    uint32_t mixed = ((uint32_t)position + rank * 0x632be5abu + seed * 0x85157af5u) * 0x9e3779b1u;
    mixed = (mixed ^ mixed >> 15) * 0x2c1b3c6du;
    return 1 + (mixed >> 16) % 7;
}

/* The IEEE 754 bits of a small positive integer. */
EITHER_SIDE uint64_t float_bits(uint64_t value, unsigned fraction_bits, uint64_t bias)
{
    unsigned exponent = 0;
    while (value >> exponent > 1)
        exponent++;
    uint64_t one = UINT64_C(1) << fraction_bits;
    return (bias + exponent - 1) * one + (value * one >> exponent);
}

EITHER_SIDE uint64_t pattern_bits(const pattern_t *pattern, size_t index)
{
    unsigned first = pattern->first + (unsigned)(index / pattern->block), sum = 0;
    size_t position = pattern->offset + index % pattern->block;
    for (unsigned rank = first; rank < first + pattern->summed; rank++)
        sum += input_value(rank, position, pattern->seed);
    switch (pattern->element) {
    case ELEMENT_FLOAT16:
        return float_bits(sum, 10, 15);
    case ELEMENT_FLOAT32:
        return float_bits(sum, 23, 127);
    case ELEMENT_FLOAT64:
        return float_bits(sum, 52, 1023);
    default:
        return sum & 0xff;
    }
}

EITHER_SIDE void pattern_store(const pattern_t *pattern, void *buffer, size_t index)
{
    uint64_t bits = pattern_bits(pattern, index);
    size_t slot = index * pattern->stride;
    if (pattern->element == ELEMENT_INT8)
        ((uint8_t *)buffer)[slot] = (uint8_t)bits;
    else if (pattern->element == ELEMENT_FLOAT16)
        ((uint16_t *)buffer)[slot] = (uint16_t)bits;
    else if (pattern->element == ELEMENT_FLOAT32)
        ((uint32_t *)buffer)[slot] = (uint32_t)bits;
    else
        ((uint64_t *)buffer)[slot] = bits;
}

EITHER_SIDE bool pattern_holds(const pattern_t *pattern, const void *buffer, size_t index)
{
    uint64_t bits = pattern_bits(pattern, index);
    size_t slot = index * pattern->stride;
    if (pattern->element == ELEMENT_INT8)
        return ((const uint8_t *)buffer)[slot] == bits;
    if (pattern->element == ELEMENT_FLOAT16)
        return ((const uint16_t *)buffer)[slot] == bits;
    if (pattern->element == ELEMENT_FLOAT32)
        return ((const uint32_t *)buffer)[slot] == bits;
    const uint64_t *words = (const uint64_t *)buffer;
    return words[slot] == bits && (pattern->stride == 1 || words[slot + 1] == UINT64_MAX);
}

#endif
