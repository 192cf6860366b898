// Shares nothing with the product's kernels, so that each checks the other.
#include "tests/sim/nccl/reduce.h"

#include <cmath>
#include <cstdint>
#include <cuda_fp16.h>
#include <type_traits>

namespace
{

// Integers wrap around. As in NCCL, min and max drop a NaN.
template <class T>
T apply(T a, T b, ncclRedOp_t op)
{
    if constexpr (std::is_integral_v<T>) {
        const uint64_t x = std::make_unsigned_t<T>(a), y = std::make_unsigned_t<T>(b);
        const T extreme = (a < b) == (op == ncclMin) ? a : b;
        return op == ncclSum ? T(x + y) : op == ncclProd ? T(x * y) : extreme;
    } else {
        const T extreme = op == ncclMin ? std::fmin(a, b) : std::fmax(a, b);
        return op == ncclSum ? a + b : op == ncclProd ? a * b : extreme;
    }
}

__half apply(__half a, __half b, ncclRedOp_t op)
{
    return __float2half(apply(__half2float(a), __half2float(b), op));
}

template <class T>
void fold(void *total, const void *next, size_t bytes, ncclRedOp_t op)
{
    T *totals = static_cast<T *>(total);
    for (size_t i = 0; i < bytes / sizeof(T); i++) {
        totals[i] = apply(totals[i], static_cast<const T *>(next)[i], op);
    }
}

} // namespace

void reduce_into(void *total, const void *next, size_t bytes, ncclDataType_t type, ncclRedOp_t op)
{
    // In the order of ncclDataType_t.
    constexpr decltype(&fold<int>) folds[] = {fold<int8_t>,   fold<uint8_t>, fold<int32_t>,
                                              fold<uint32_t>, fold<int64_t>, fold<uint64_t>,
                                              fold<__half>,   fold<float>,   fold<double>};
    folds[type](total, next, bytes, op);
}
