#include "tests/mpi/trial/bfloat16_model.h"

#include <math.h>

enum {
    SIGN = 0x8000,
    ONE = 127, /* as an exponent field */
    HIGHEST = 254
};

static uint16_t number_of(int negative, int exponent, int fraction)
{
    return (uint16_t)((negative ? SIGN : 0) | exponent << 7 | fraction);
}

static double value_of(uint16_t number)
{
    int exponent = number >> 7 & 255, fraction = number & 127;
    double size = exponent == 255 ? (fraction == 0 ? INFINITY : NAN)
                  : exponent == 0 ? ldexp(fraction, -133)
                                  : ldexp(128 + fraction, exponent - 134);
    return number & SIGN ? -size : size;
}

/* To 8 significant bits, or a multiple of the least subnormal. rint takes ties to even. */
static double rounded(double value)
{
    if (!isfinite(value) || value == 0)
        return value;
    int last_place = ilogb(value) < -126 ? -133 : ilogb(value) - 7;
    double result = ldexp(rint(ldexp(value, -last_place)), last_place);
    return fabs(result) < 0x1p128 ? result : copysign(INFINITY, value);
}

typedef enum {
    ORDINARY,
    CLOSE, /* in size, so that ties and cancellation are common */
    TINY,
    HUGE_ALIKE, /* of one sign, so that no order of adding avoids an overflow */
    ZEROS,
    SPECIAL,
    FLAVOURS
} flavour_t;

/* Partial products stay within the range of float32, so that their order does not matter. */
static uint16_t draw_factor(flavour_t flavour, bool is_chosen, uint64_t *state)
{
    int negative = random_below(state, 2), fraction = random_below(state, 128);
    switch (flavour) {
    case TINY:
        return is_chosen ? number_of(negative, random_below(state, 3), fraction)
                         : number_of(negative, ONE - random_below(state, 2), 0);
    case HUGE_ALIKE:
        return number_of(negative, is_chosen ? HIGHEST - random_below(state, 3) : ONE, fraction);
    default:
        return number_of(negative, ONE - 6 + random_below(state, 12), fraction);
    }
}

static uint16_t draw_term(flavour_t flavour, int base, uint64_t *state)
{
    int negative = random_below(state, 2), fraction = random_below(state, 128);
    switch (flavour) {
    case CLOSE:
        return number_of(negative, base + random_below(state, 1 + base % 10), fraction);
    case TINY:
        return number_of(negative, random_below(state, 2), fraction);
    case HUGE_ALIKE:
        return number_of(base % 2, HIGHEST - random_below(state, 5), fraction);
    default:
        return number_of(negative, base + random_below(state, 40), fraction);
    }
}

column_t model_draw(model_op_t op, uint64_t seed, size_t index)
{
    /* Zero, one, two, infinity, and a quiet and a signalling NaN. */
    static const uint16_t specials[] = {0, 0, 0x3f80, 0x3f80, 0x4000, 0x7f80, 0x7fff, 0x7f81};
    uint64_t state = random_fork(seed, index);
    flavour_t flavour = random_below(&state, FLAVOURS);
    int base = random_below(&state, 200), chosen = random_below(&state, world_size);
    int kinds = flavour == ZEROS ? 1 : LENGTH(specials) - base % 4;
    column_t column = {.is_exact = op == MODEL_PROD ? flavour == TINY || flavour >= ZEROS
                                                    : flavour != ORDINARY};
    for (int rank = 0; rank < world_size; rank++) {
        if (flavour >= ZEROS) {
            column.numbers[rank] = specials[random_below(&state, kinds)];
            column.numbers[rank] |= random_percent(&state, 70) ? SIGN : 0;
        } else {
            column.numbers[rank] = op == MODEL_PROD ? draw_factor(flavour, rank == chosen, &state)
                                                    : draw_term(flavour, base, &state);
        }
    }
    return column;
}

/* As IEEE 754's minimum and maximum: a NaN wins, and -0 is below +0. */
static double extreme(bool least, double a, double b)
{
    if (isnan(a) || isnan(b))
        return NAN;
    bool b_is_less = a == b ? signbit(b) != 0 : b < a;
    return b_is_less == least ? b : a;
}

void model_check(model_op_t op, const column_t *column, int first, int count, uint16_t result,
                 size_t index)
{
    static int stepwise = -1;
    stepwise = stepwise < 0 ? (int)option_number("stepwise", 0) : stepwise;
    double wanted = value_of(column->numbers[first]), sizes = fabs(wanted);
    for (int i = first + 1; i < first + count; i++) {
        double next = value_of(column->numbers[i]);
        wanted = op == MODEL_SUM    ? wanted + next
                 : op == MODEL_PROD ? wanted * next
                                    : extreme(op == MODEL_MIN, wanted, next);
        sizes += fabs(next);
    }
    double slack = 0;
    if (op <= MODEL_PROD && isfinite(wanted) && (stepwise || !column->is_exact)) {
        double scale = op == MODEL_SUM ? sizes : fabs(wanted);
        slack = count * (stepwise ? scale * 0x1p-8 + 0x1p-133 : scale * 0x1p-24);
    }
    double got = value_of(result);
    bool is_right = isnan(wanted)
                        ? isnan(got)
                        : rounded(wanted - slack) <= got && got <= rounded(wanted + slack);
    is_right &= isnan(wanted) || slack > 0 || !signbit(got) == !signbit(wanted);
    CHECK(is_right, "element %zu is %a, where float64 gives %a, which rounds to %a", index, got,
          wanted, rounded(wanted));
}
