/* Inputs for up to 16 ranks that never round or overflow, and never give a negative zero. */
#include "tests/mpi/trial/elements.h"

#include <string.h>

/* Only the first ranks hold factors other than units, which bounds every product. */
enum {
    GROWING_RANKS = 3
};

static char *put_integer(char *to, int width, int64_t value)
{
    memcpy(to, &value, (size_t)width); /* CUDA's hosts are little-endian. */
    return to + width;
}

static uint16_t half_of(int64_t value)
{
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    uint32_t magnitude = ((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
    return value == 0 ? 0 : (uint16_t)((bits >> 16 & 0x8000) | magnitude);
}

static char *put_real(char *to, int width, int64_t value)
{
    union {
        uint16_t half;
        float single;
        double twice;
        long double extended;
    } number;
    memset(&number, 0, sizeof number);
    if (width == sizeof number.half)
        number.half = half_of(value);
    else if (width == sizeof number.single)
        number.single = (float)value;
    else if (width == sizeof number.twice)
        number.twice = (double)value;
    else
        number.extended = (long double)value;
    memcpy(to, &number, (size_t)width);
    return to + width;
}

static int64_t draw_bits(uint64_t *state, int bits, bool is_signed)
{
    int64_t value = (int64_t)(random_next(state) >> (64 - bits));
    return is_signed ? value - ((int64_t)1 << (bits - 1)) : value;
}

static int64_t draw_factor(uint64_t *state, int rank, bool is_signed)
{
    int64_t magnitude = rank < GROWING_RANKS ? 1 + random_below(state, 4) : 1;
    return is_signed && random_percent(state, 50) ? -magnitude : magnitude;
}

static int64_t draw_integer(uint64_t *state, const element_t *element, values_t values, int rank)
{
    int bits = 8 * element->width;
    bool is_signed = element->family != FAMILY_UNSIGNED;
    if (values == VALUES_SUMMANDS)
        return draw_bits(state, bits - 4, is_signed);
    if (values == VALUES_FACTORS)
        return draw_factor(state, rank, is_signed);
    if (values == VALUES_TRUTHS) /* Any one bit makes a C integer true. */
        return (int64_t)((random_next(state) & 1) << random_below(state, bits));
    return (int64_t)random_next(state);
}

static int64_t draw_real(uint64_t *state, int width, values_t values, int rank)
{
    if (values == VALUES_FACTORS)
        return draw_factor(state, rank, true);
    int significand = width == 2 ? 11 : width == 4 ? 24 : 53;
    return draw_bits(state, significand - 4, true);
}

/* Powers of 2 + i, turned by right angles, have no zero part whose sign could vary. */
static char *put_complex_factor(char *to, int width, uint64_t *state, int rank)
{
    bool grows = rank == 0 || (rank < GROWING_RANKS && random_percent(state, 50));
    int64_t real = grows ? 2 : 1, imaginary = grows;
    for (int turns = random_below(state, 4); turns > 0; turns--) {
        int64_t turned = -imaginary;
        imaginary = real;
        real = turned;
    }
    return put_real(put_real(to, width, real), width, imaginary);
}

/* Few distinct values, so that ties are common and the lowest index must win. */
static char *put_pair(char *to, const element_t *element, uint64_t *state)
{
    int64_t value = draw_bits(state, 2, true), index = random_below(state, 1000);
    if (element->family == FAMILY_INTEGER_PAIR)
        to = put_integer(to, element->width, value);
    else
        to = put_real(to, element->width, value);
    if (element->family == FAMILY_FORTRAN_REAL_PAIR)
        return put_real(to, element->width, index);
    return put_integer(to, sizeof(int), index);
}

static char *put_element(char *to, const element_t *element, values_t values, int rank,
                         uint64_t *state)
{
    int width = element->width;
    switch (element->family) {
    case FAMILY_REAL:
        return put_real(to, width, draw_real(state, width, values, rank));
    case FAMILY_COMPLEX:
        if (values == VALUES_FACTORS)
            return put_complex_factor(to, width, state, rank);
        to = put_real(to, width, draw_real(state, width, values, rank));
        return put_real(to, width, draw_real(state, width, values, rank));
    case FAMILY_LOGICAL:
        return put_integer(to, width, random_percent(state, 50));
    case FAMILY_INTEGER_PAIR:
    case FAMILY_REAL_PAIR:
    case FAMILY_FORTRAN_REAL_PAIR:
        return put_pair(to, element, state);
    default:
        return put_integer(to, width, draw_integer(state, element, values, rank));
    }
}

void values_fill(const element_t *element, values_t values, int rank, uint64_t seed, char *packed,
                 size_t count)
{
    for (size_t i = 0; i < count; i++)
        packed = put_element(packed, element, values, rank, &seed);
}
