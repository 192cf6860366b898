#include "runtime/datatype/reduction.h"

#include "compat/op.h"
#include "compat/version.h"
#include "runtime/kernels/module.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

typedef enum {
    FAMILY_NONE,
    FAMILY_UNSIGNED,
    FAMILY_SIGNED,
    FAMILY_REAL,
    FAMILY_COMPLEX,
    FAMILY_INTEGER_AND_INT,
    FAMILY_REAL_AND_INT,
    FAMILY_TWO_REALS,
    FAMILY_COUNT
} family_t;

/* Fortran's sizes depend on how Open MPI was built, so a family and a size give the element. */
static const unsigned char families[OMPI_OP_BASE_TYPE_MAX] = {
#define TYPE(name) OMPI_OP_BASE_TYPE_##name
    [TYPE(UINT8_T)] = FAMILY_UNSIGNED,
    [TYPE(UINT16_T)] = FAMILY_UNSIGNED,
    [TYPE(UINT32_T)] = FAMILY_UNSIGNED,
    [TYPE(UINT64_T)] = FAMILY_UNSIGNED,
    [TYPE(BYTE)] = FAMILY_UNSIGNED,
    [TYPE(BOOL)] = FAMILY_UNSIGNED,
    [TYPE(LOGICAL)] = FAMILY_UNSIGNED,
    [TYPE(INT8_T)] = FAMILY_SIGNED,
    [TYPE(INT16_T)] = FAMILY_SIGNED,
    [TYPE(INT32_T)] = FAMILY_SIGNED,
    [TYPE(INT64_T)] = FAMILY_SIGNED,
    [TYPE(INTEGER)] = FAMILY_SIGNED,
    [TYPE(INTEGER1)] = FAMILY_SIGNED,
    [TYPE(INTEGER2)] = FAMILY_SIGNED,
    [TYPE(INTEGER4)] = FAMILY_SIGNED,
    [TYPE(INTEGER8)] = FAMILY_SIGNED,
    [TYPE(FLOAT)] = FAMILY_REAL,
    [TYPE(DOUBLE)] = FAMILY_REAL,
    [TYPE(REAL)] = FAMILY_REAL,
    [TYPE(REAL2)] = FAMILY_REAL,
    [TYPE(REAL4)] = FAMILY_REAL,
    [TYPE(REAL8)] = FAMILY_REAL,
    [TYPE(DOUBLE_PRECISION)] = FAMILY_REAL,
    [TYPE(C_FLOAT_COMPLEX)] = FAMILY_COMPLEX,
    [TYPE(C_DOUBLE_COMPLEX)] = FAMILY_COMPLEX,
    [TYPE(2INT)] = FAMILY_INTEGER_AND_INT,
    [TYPE(2INTEGER)] = FAMILY_INTEGER_AND_INT,
    [TYPE(SHORT_INT)] = FAMILY_INTEGER_AND_INT,
    [TYPE(LONG_INT)] = FAMILY_INTEGER_AND_INT,
    [TYPE(FLOAT_INT)] = FAMILY_REAL_AND_INT,
    [TYPE(DOUBLE_INT)] = FAMILY_REAL_AND_INT,
    [TYPE(2REAL)] = FAMILY_TWO_REALS,
    [TYPE(2DOUBLE_PRECISION)] = FAMILY_TWO_REALS,
    [TYPE(LONG)] = FAMILY_SIGNED,
    [TYPE(UNSIGNED_LONG)] = FAMILY_UNSIGNED,
#if COMPAT_HAS_SHORT_FLOAT
    [TYPE(SHORT_FLOAT)] = FAMILY_REAL,
    [TYPE(C_SHORT_FLOAT_COMPLEX)] = FAMILY_COMPLEX,
#endif
#undef TYPE
};

static const struct {
    family_t family;
    unsigned size;
} elements[ELEMENT_COUNT] = {
    [ELEMENT_u8] = {FAMILY_UNSIGNED, 1},
    [ELEMENT_u16] = {FAMILY_UNSIGNED, 2},
    [ELEMENT_u32] = {FAMILY_UNSIGNED, 4},
    [ELEMENT_u64] = {FAMILY_UNSIGNED, 8},
    [ELEMENT_i8] = {FAMILY_SIGNED, 1},
    [ELEMENT_i16] = {FAMILY_SIGNED, 2},
    [ELEMENT_i32] = {FAMILY_SIGNED, 4},
    [ELEMENT_i64] = {FAMILY_SIGNED, 8},
    [ELEMENT_f16] = {FAMILY_REAL, 2},
    [ELEMENT_f32] = {FAMILY_REAL, 4},
    [ELEMENT_f64] = {FAMILY_REAL, 8},
    [ELEMENT_c16] = {FAMILY_COMPLEX, 4},
    [ELEMENT_c32] = {FAMILY_COMPLEX, 8},
    [ELEMENT_c64] = {FAMILY_COMPLEX, 16},
    [ELEMENT_i16_i32] = {FAMILY_INTEGER_AND_INT, 6},
    [ELEMENT_i32_i32] = {FAMILY_INTEGER_AND_INT, 8},
    [ELEMENT_i64_i32] = {FAMILY_INTEGER_AND_INT, 12},
    [ELEMENT_f32_i32] = {FAMILY_REAL_AND_INT, 8},
    [ELEMENT_f64_i32] = {FAMILY_REAL_AND_INT, 12},
    [ELEMENT_f32_f32] = {FAMILY_TWO_REALS, 8},
    [ELEMENT_f64_f64] = {FAMILY_TWO_REALS, 16},
};

static operator_t find_operator(const ompi_op_t *op)
{
    static const enum ompi_op_type types[OPERATOR_COUNT] = {
        [OPERATOR_sum] = OMPI_OP_SUM,       [OPERATOR_prod] = OMPI_OP_PROD,
        [OPERATOR_min] = OMPI_OP_MIN,       [OPERATOR_max] = OMPI_OP_MAX,
        [OPERATOR_land] = OMPI_OP_LAND,     [OPERATOR_lor] = OMPI_OP_LOR,
        [OPERATOR_lxor] = OMPI_OP_LXOR,     [OPERATOR_band] = OMPI_OP_BAND,
        [OPERATOR_bor] = OMPI_OP_BOR,       [OPERATOR_bxor] = OMPI_OP_BXOR,
        [OPERATOR_minloc] = OMPI_OP_MINLOC, [OPERATOR_maxloc] = OMPI_OP_MAXLOC};
    operator_t found = 0;
    while (found < OPERATOR_COUNT && types[found] != op->op_type) {
        found++;
    }
    return found;
}

/* libompi_nccl_stream has the plug-in give its ops these names. */
static operator_t find_bfloat16_operator(const ompi_op_t *op)
{
#define MATCH(which, name)                                                                         \
    if (strcmp(op->o_name, "MPIX_BFLOAT16_" #name) == 0) {                                         \
        return OPERATOR_##which;                                                                   \
    }
    ONC_BFLOAT16_OPS(MATCH)
#undef MATCH
    return OPERATOR_COUNT;
}

/* The op says what the two bytes mean, so a duplicate of MPIX_BFLOAT16 does as well. */
static bool is_bfloat16(const ompi_datatype_t *type)
{
    return !ompi_datatype_is_predefined(type) && type->super.size == 2 && type_extent(type) == 2 &&
           type->super.true_lb == 0 && type->super.true_ub == 2;
}

bool onc_reduction_find(const ompi_op_t *op, const ompi_datatype_t *type, reduction_t *reduction)
{
    *reduction = (reduction_t){OPERATOR_COUNT, ELEMENT_COUNT, op, type};
    if ((op->o_flags & OMPI_OP_FLAGS_INTRINSIC) == 0) {
        reduction->op = find_bfloat16_operator(op);
        if (reduction->op != OPERATOR_COUNT && is_bfloat16(type)) {
            reduction->element = ELEMENT_bf16;
        }
        return reduction->element == ELEMENT_bf16;
    }
    reduction->op = find_operator(op);
    if (reduction->op == OPERATOR_COUNT || !ompi_datatype_is_predefined(type) ||
        ompi_op_ddt_map[type->id] < 0) {
        return false;
    }
    family_t family = families[ompi_op_ddt_map[type->id]];
    if (family == FAMILY_SIGNED && reduction->op != OPERATOR_min && reduction->op != OPERATOR_max) {
        family = FAMILY_UNSIGNED;
    }
    for (element_t element = 0; element < ELEMENT_COUNT; element++) {
        if (elements[element].family == family && elements[element].size == type->super.size &&
            (ptrdiff_t)onc_element_extent(element) == type_extent(type)) {
            reduction->element = element;
            return onc_reduction_has_kernel(*reduction);
        }
    }
    return false;
}

void onc_reduce_on_host(const ompi_op_t *op, const void *lower, void *upper, size_t count,
                        const ompi_datatype_t *type)
{
    ompi_op_base_handler_fn_t loop = compat_op_plain_loop(op, type);
    ompi_datatype_t *handle = (ompi_datatype_t *)type;
    if (loop == NULL) {
        ompi_op_reduce((ompi_op_t *)op, (void *)lower, upper, count, handle);
        return;
    }
    for (size_t first = 0; first < count; first += INT_MAX) {
        size_t offset = first * (size_t)type_extent(type);
        int length = (int)MIN(count - first, INT_MAX);
        loop((char *)lower + offset, (char *)upper + offset, &length, &handle, NULL);
    }
}

void reduction_apply(reduction_t reduction, const void *lower, void *upper, size_t bytes)
{
    onc_reduce_on_host(reduction.mpi_op, lower, upper,
                       bytes / onc_element_extent(reduction.element), reduction.mpi_type);
}
