#include "tests/unit/reference.h"

#include "tests/mpi/support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

typedef struct {
    int kind; /* u, i or f */
    size_t bytes, offset;
} member_t;

typedef struct {
    member_t first, second; /* the imaginary part or the location; no bytes if there is none */
    size_t extent;
} shape_t;

static member_t member_named(const char *name, size_t offset)
{
    return (member_t){name[0] == 'c' ? 'f' : name[0], strtoul(name + 1, NULL, 10) / 8, offset};
}

static shape_t shape_of(element_t element)
{
#define DESCRIBE(name, extent) {#name, extent},
    static const struct {
        const char *name;
        size_t extent;
    } elements[] = {ONC_ELEMENTS(DESCRIBE)};
    const char *name = elements[element].name, *location = strchr(name, '_');
    shape_t shape = {.first = member_named(name, 0), .extent = elements[element].extent};
    if (location != NULL || name[0] == 'c') {
        shape.second = member_named(location != NULL ? location + 1 : name, shape.extent / 2);
    }
    return shape;
}

size_t reference_extent(element_t element)
{
    return shape_of(element).extent;
}

size_t reference_alignment(element_t element)
{
    shape_t shape = shape_of(element);
    return MAX(shape.first.bytes, shape.second.bytes);
}

/* Only zeros and normal numbers occur, and every value is exact. */
static double half_value(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31);
    double size = exponent == 0 ? 0 : ldexp((double)(1024 + (bits & 1023)), exponent - 25);
    return bits >> 15 ? -size : size;
}

static uint64_t half_bits(double value)
{
    int exponent;
    uint64_t fraction = (uint64_t)(frexp(fabs(value), &exponent) * 2048) & 1023;
    uint64_t size = value == 0 ? 0 : (uint64_t)(exponent + 14) << 10 | fraction;
    return (signbit(value) ? 0x8000 : 0) | size;
}

typedef union {
    uint64_t bits;
    float f32;
    double f64;
} raw_t;

static raw_t load(member_t member, const char *element)
{
    raw_t raw = {0};
    memcpy(&raw, element + member.offset, member.bytes);
    return raw;
}

static void store(member_t member, char *element, raw_t raw)
{
    memcpy(element + member.offset, &raw, member.bytes);
}

/* A long double holds every 64-bit integer. */
static long double number(member_t member, const char *element)
{
    raw_t raw = load(member, element);
    size_t unused = 64 - 8 * member.bytes;
    if (member.kind == 'f') {
        return member.bytes == 2 ? half_value(raw.bits) : member.bytes == 4 ? raw.f32 : raw.f64;
    }
    return member.kind == 'u' ? (long double)raw.bits
                              : (long double)((int64_t)(raw.bits << unused) >> unused);
}

static void set_number(member_t member, char *element, double value)
{
    raw_t raw = {.f64 = value};
    if (member.kind != 'f') {
        raw.bits = (uint64_t)(int64_t)value;
    } else if (member.bytes == 2) {
        raw.bits = half_bits(value);
    } else if (member.bytes == 4) {
        raw.f32 = (float)value;
    }
    store(member, element, raw);
}

void reference_draw(element_t element, uint64_t *seed, char *value)
{
    shape_t shape = shape_of(element);
    set_number(shape.first, value, random_below(seed, 7) - 3);
    if (shape.second.bytes > 0) {
        set_number(shape.second, value, random_below(seed, 7) - 3);
    } else if (shape.first.kind != 'f' && random_percent(seed, 50)) {
        store(shape.first, value, (raw_t){random_next(seed)});
    } else if (shape.first.kind == 'f' && shape.extent > 2) {
        /* These round, so the order of folding shows. */
        set_number(shape.first, value, (random_below(seed, 2001) - 1000) / 7.0);
    }
}

void reference_copy(element_t element, char *to, const char *from)
{
    shape_t shape = shape_of(element);
    store(shape.first, to, load(shape.first, from));
    store(shape.second, to, load(shape.second, from));
}

static uint64_t on_integers(operator_t op, uint64_t a, uint64_t b)
{
    const uint64_t results[OPERATOR_COUNT] = {
        [OPERATOR_sum] = a + b,  [OPERATOR_prod] = a * b,   [OPERATOR_land] = a && b,
        [OPERATOR_lor] = a || b, [OPERATOR_lxor] = !a ^ !b, [OPERATOR_band] = a & b,
        [OPERATOR_bor] = a | b,  [OPERATOR_bxor] = a ^ b};
    return results[op];
}

static void on_floats(operator_t op, shape_t shape, char *total, const char *next)
{
    double a = (double)number(shape.first, total), b = (double)number(shape.first, next);
    if (shape.second.bytes == 0) {
        set_number(shape.first, total, op == OPERATOR_sum ? a + b : a * b);
        return;
    }
    double ai = (double)number(shape.second, total), bi = (double)number(shape.second, next);
    set_number(shape.first, total, op == OPERATOR_sum ? a + b : a * b - ai * bi);
    set_number(shape.second, total, op == OPERATOR_sum ? ai + bi : a * bi + ai * b);
}

static bool next_wins(bool least, shape_t shape, const char *total, const char *next)
{
    long double a = number(shape.first, total), b = number(shape.first, next);
    if (a == b) {
        return shape.second.bytes > 0 && number(shape.second, next) < number(shape.second, total);
    }
    return least == (b < a);
}

void reference_apply(reduction_t reduction, char *total, const char *next)
{
    shape_t shape = shape_of(reduction.element);
    operator_t op = reduction.op;
    bool least = op == OPERATOR_min || op == OPERATOR_minloc;
    if (least || op == OPERATOR_max || op == OPERATOR_maxloc) {
        if (next_wins(least, shape, total, next)) {
            reference_copy(reduction.element, total, next);
        }
    } else if (shape.first.kind == 'f') {
        on_floats(op, shape, total, next);
    } else {
        uint64_t a = load(shape.first, total).bits, b = load(shape.first, next).bits;
        store(shape.first, total, (raw_t){on_integers(op, a, b)});
    }
}
