// Element types and MPI's predefined operators on them.
#pragma once

#include "runtime/kernels/platform.cuh"

template <class T>
struct complex_of {
    T real, imaginary;
};

template <class Value, class Location>
struct pair_of {
    Value value;
    Location location;
};

// It has no operators of its own, because bfloat16.cuh reduces it in wider totals.
struct bf16 {
    uint16_t bits;
};

using u8 = uint8_t;
using i8 = int8_t;
using u16 = uint16_t;
using i16 = int16_t;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;
using f16 = __half;
using f32 = float;
using f64 = double;
using c16 = complex_of<f16>;
using c32 = complex_of<f32>;
using c64 = complex_of<f64>;
using i16_i32 = pair_of<i16, i32>;
using i32_i32 = pair_of<i32, i32>;
using i64_i32 = pair_of<i64, i32>;
using f32_i32 = pair_of<f32, i32>;
using f64_i32 = pair_of<f64, i32>;
using f32_f32 = pair_of<f32, f32>;
using f64_f64 = pair_of<f64, f64>;

// The gap in a pair is not the caller's to give, so it is never written.
template <class T>
constexpr bool has_gap = false;
template <class Value, class Location>
constexpr bool has_gap<pair_of<Value, Location>> = sizeof(Value) != sizeof(Location);

// The type to compute in: u16 would be promoted to int, whose overflow is undefined.
template <class T>
DEVICE T widen(T x)
{
    return x;
}

DEVICE u32 widen(u16 x)
{
    return x;
}

DEVICE f32 widen(f16 x)
{
    return __half2float(x);
}

struct op_sum {
    template <class T>
    static DEVICE T apply(T a, T b)
    {
        return T(widen(a) + widen(b));
    }

    template <class T>
    static DEVICE complex_of<T> apply(complex_of<T> a, complex_of<T> b)
    {
        return {apply(a.real, b.real), apply(a.imaginary, b.imaginary)};
    }
};

struct op_prod {
    template <class T>
    static DEVICE T apply(T a, T b)
    {
        return T(widen(a) * widen(b));
    }

    template <class T>
    static DEVICE complex_of<T> apply(complex_of<T> a, complex_of<T> b)
    {
        return {T(widen(a.real) * widen(b.real) - widen(a.imaginary) * widen(b.imaginary)),
                T(widen(a.real) * widen(b.imaginary) + widen(a.imaginary) * widen(b.real))};
    }
};

#define DEFINE_OPERATOR(name, result)                                                              \
    struct op_##name {                                                                             \
        template <class T>                                                                         \
        static DEVICE T apply(T a, T b)                                                            \
        {                                                                                          \
            return T(result);                                                                      \
        }                                                                                          \
    }

template <class Pair>
DEVICE Pair lower_location_on_tie(Pair kept, Pair other)
{
    if (other.value == kept.value && other.location < kept.location) {
        kept.location = other.location;
    }
    return kept;
}

DEFINE_OPERATOR(min, widen(b) < widen(a) ? b : a);
DEFINE_OPERATOR(max, widen(b) > widen(a) ? b : a);
DEFINE_OPERATOR(land, a != 0 && b != 0);
DEFINE_OPERATOR(lor, a != 0 || b != 0);
DEFINE_OPERATOR(lxor, (a != 0) != (b != 0));
DEFINE_OPERATOR(band, (a & b));
DEFINE_OPERATOR(bor, a | b);
DEFINE_OPERATOR(bxor, a ^ b);
DEFINE_OPERATOR(minloc, a.value < b.value ? a : lower_location_on_tie(b, a));
DEFINE_OPERATOR(maxloc, a.value > b.value ? a : lower_location_on_tie(b, a));
