#include "collectives/routes/nccl/native.h"

#include "runtime/kernels/module.h"

native_t find_native(reduction_t reduction)
{
    static const native_t types[ELEMENT_COUNT] = {
#define NATIVE(element, nccl_type, bytes) [ELEMENT_##element] = {true, ncclSum, nccl_type, bytes}
        NATIVE(u8, ncclUint8, 1),    NATIVE(i8, ncclInt8, 1),     NATIVE(u32, ncclUint32, 4),
        NATIVE(i32, ncclInt32, 4),   NATIVE(u64, ncclUint64, 8),  NATIVE(i64, ncclInt64, 8),
        NATIVE(f16, ncclFloat16, 2), NATIVE(f32, ncclFloat32, 4), NATIVE(f64, ncclFloat64, 8),
        NATIVE(c16, ncclFloat16, 2), NATIVE(c32, ncclFloat32, 4), NATIVE(c64, ncclFloat64, 8),
#undef NATIVE
    };
    static const ncclRedOp_t ops[] = {[OPERATOR_sum] = ncclSum,
                                      [OPERATOR_prod] = ncclProd,
                                      [OPERATOR_min] = ncclMin,
                                      [OPERATOR_max] = ncclMax};
    native_t native = types[reduction.element];
    /* Complex numbers add as pairs of reals, but do not multiply so. */
    bool is_real = native.number_bytes == onc_element_extent(reduction.element);
    native.exists &= reduction.op == OPERATOR_sum || (reduction.op <= OPERATOR_max && is_real);
    native.op = native.exists ? ops[reduction.op] : ncclSum;
    return native;
}
