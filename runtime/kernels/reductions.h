/* The pairs of operator and element that have a kernel. Plain C, shared with CUDA C++. */
#ifndef ONC_RUNTIME_KERNELS_REDUCTIONS_H
#define ONC_RUNTIME_KERNELS_REDUCTIONS_H

/* Name and extent. cN is a complex number of two fN; a_b is a value with its location. */
#define ONC_ELEMENTS(X)                                                                            \
    X(u8, 1)                                                                                       \
    X(i8, 1)                                                                                       \
    X(u16, 2)                                                                                      \
    X(i16, 2)                                                                                      \
    X(u32, 4)                                                                                      \
    X(i32, 4)                                                                                      \
    X(u64, 8)                                                                                      \
    X(i64, 8)                                                                                      \
    X(f16, 2)                                                                                      \
    X(f32, 4)                                                                                      \
    X(f64, 8)                                                                                      \
    X(c16, 4)                                                                                      \
    X(c32, 8)                                                                                      \
    X(c64, 16)                                                                                     \
    X(i16_i32, 8)                                                                                  \
    X(i32_i32, 8)                                                                                  \
    X(i64_i32, 16)                                                                                 \
    X(f32_i32, 8)                                                                                  \
    X(f64_i32, 16)                                                                                 \
    X(f32_f32, 8)                                                                                  \
    X(f64_f64, 16)                                                                                 \
    X(bf16, 2)

typedef enum {
#define ONC_ENUMERATE(name, extent) ELEMENT_##name,
    ONC_ELEMENTS(ONC_ENUMERATE)
#undef ONC_ENUMERATE
    /* Not an element. */
    ELEMENT_COUNT
} element_t;

typedef enum {
    OPERATOR_sum,
    OPERATOR_prod,
    OPERATOR_min,
    OPERATOR_max,
    OPERATOR_land,
    OPERATOR_lor,
    OPERATOR_lxor,
    OPERATOR_band,
    OPERATOR_bor,
    OPERATOR_bxor,
    OPERATOR_minloc,
    OPERATOR_maxloc,
    OPERATOR_COUNT
} operator_t;

/* clang-format off */
#define ONC_UNSIGNED(X, op) X(op, u8) X(op, u16) X(op, u32) X(op, u64)
#define ONC_SIGNED(X, op) X(op, i8) X(op, i16) X(op, i32) X(op, i64)
#define ONC_REAL(X, op) X(op, f16) X(op, f32) X(op, f64)
#define ONC_COMPLEX(X, op) X(op, c16) X(op, c32) X(op, c64)
#define ONC_PAIRS(X, op)                                                                           \
    X(op, i16_i32) X(op, i32_i32) X(op, i64_i32) X(op, f32_i32) X(op, f64_i32) X(op, f32_f32)      \
    X(op, f64_f64)

/* Only min and max care for the sign; signed integers otherwise use the unsigned kernels. */
#define ONC_PLAIN_REDUCTIONS(X)                                                                    \
    ONC_UNSIGNED(X, sum) ONC_REAL(X, sum) ONC_COMPLEX(X, sum)                                      \
    ONC_UNSIGNED(X, prod) ONC_REAL(X, prod) ONC_COMPLEX(X, prod)                                   \
    ONC_UNSIGNED(X, min) ONC_SIGNED(X, min) ONC_REAL(X, min)                                       \
    ONC_UNSIGNED(X, max) ONC_SIGNED(X, max) ONC_REAL(X, max)                                       \
    ONC_UNSIGNED(X, land) ONC_UNSIGNED(X, lor) ONC_UNSIGNED(X, lxor)                               \
    ONC_UNSIGNED(X, band) ONC_UNSIGNED(X, bor) ONC_UNSIGNED(X, bxor)                               \
    ONC_PAIRS(X, minloc) ONC_PAIRS(X, maxloc)

/* The running total of those is an element. That of bfloat16 is wider; see bfloat16.h. */
#define ONC_REDUCTIONS(X)                                                                          \
    ONC_PLAIN_REDUCTIONS(X) X(sum, bf16) X(prod, bf16) X(min, bf16) X(max, bf16)

/* Each operator of bfloat16, and how the name of its MPI op ends. */
#define ONC_BFLOAT16_OPS(X) X(sum, SUM) X(prod, PROD) X(min, MIN) X(max, MAX)
/* clang-format on */

typedef struct {
    operator_t op;
    element_t element;
    /* Those with which the host can do the same. */
    const struct ompi_op_t *mpi_op;
    const struct ompi_datatype_t *mpi_type;
} reduction_t;

#endif
