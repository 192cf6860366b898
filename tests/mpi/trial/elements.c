#include "tests/mpi/trial/elements.h"

#include <mpi-ext.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define ROW(handle, kin) {.name = #handle, .type = (handle), .family = FAMILY_##kin},

// clang-format off
static element_t elements[] = {
    ROW(MPI_FLOAT, REAL) ROW(MPI_DOUBLE, REAL) ROW(MPI_LONG_DOUBLE, REAL)
    ROW(MPI_SIGNED_CHAR, SIGNED) ROW(MPI_SHORT, SIGNED) ROW(MPI_INT, SIGNED) ROW(MPI_LONG, SIGNED)
    ROW(MPI_LONG_LONG, SIGNED) ROW(MPI_INT8_T, SIGNED) ROW(MPI_INT16_T, SIGNED)
    ROW(MPI_INT32_T, SIGNED) ROW(MPI_INT64_T, SIGNED)
    ROW(MPI_UNSIGNED_CHAR, UNSIGNED) ROW(MPI_UNSIGNED_SHORT, UNSIGNED) ROW(MPI_UNSIGNED, UNSIGNED)
    ROW(MPI_UNSIGNED_LONG, UNSIGNED) ROW(MPI_UNSIGNED_LONG_LONG, UNSIGNED)
    ROW(MPI_UINT8_T, UNSIGNED) ROW(MPI_UINT16_T, UNSIGNED) ROW(MPI_UINT32_T, UNSIGNED)
    ROW(MPI_UINT64_T, UNSIGNED)
    ROW(MPI_AINT, FORTRAN_INTEGER) ROW(MPI_OFFSET, FORTRAN_INTEGER) ROW(MPI_COUNT, FORTRAN_INTEGER)
    ROW(MPI_C_FLOAT_COMPLEX, COMPLEX) ROW(MPI_C_DOUBLE_COMPLEX, COMPLEX)
    ROW(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX) ROW(MPI_CXX_FLOAT_COMPLEX, COMPLEX)
    ROW(MPI_CXX_DOUBLE_COMPLEX, COMPLEX)
    ROW(MPI_C_BOOL, LOGICAL) ROW(MPI_CXX_BOOL, LOGICAL) ROW(MPI_BYTE, BYTE)
    ROW(MPI_2INT, INTEGER_PAIR) ROW(MPI_SHORT_INT, INTEGER_PAIR) ROW(MPI_LONG_INT, INTEGER_PAIR)
    ROW(MPI_FLOAT_INT, REAL_PAIR) ROW(MPI_DOUBLE_INT, REAL_PAIR) ROW(MPI_LONG_DOUBLE_INT, REAL_PAIR)
    ROW(MPI_CHAR, OPAQUE) ROW(MPI_WCHAR, OPAQUE)
#ifdef MPIX_C_FLOAT16
    ROW(MPIX_C_FLOAT16, REAL) ROW(MPIX_C_SHORT_FLOAT_COMPLEX, COMPLEX)
#endif
    ROW(MPI_INTEGER, FORTRAN_INTEGER) ROW(MPI_REAL, REAL) ROW(MPI_DOUBLE_PRECISION, REAL)
    ROW(MPI_COMPLEX, COMPLEX) ROW(MPI_DOUBLE_COMPLEX, COMPLEX) ROW(MPI_LOGICAL, LOGICAL)
    ROW(MPI_2INTEGER, INTEGER_PAIR) ROW(MPI_2REAL, FORTRAN_REAL_PAIR)
    ROW(MPI_2DOUBLE_PRECISION, FORTRAN_REAL_PAIR)
#if OMPI_HAVE_FORTRAN_INTEGER8
    ROW(MPI_INTEGER1, FORTRAN_INTEGER) ROW(MPI_INTEGER2, FORTRAN_INTEGER)
    ROW(MPI_INTEGER4, FORTRAN_INTEGER) ROW(MPI_INTEGER8, FORTRAN_INTEGER)
#endif
#if OMPI_HAVE_FORTRAN_REAL8
    ROW(MPI_REAL4, REAL) ROW(MPI_REAL8, REAL) ROW(MPI_COMPLEX8, COMPLEX) ROW(MPI_COMPLEX16, COMPLEX)
#endif
    {.name = "struct {char, double, short}", .family = FAMILY_OPAQUE},
};
// clang-format on
static int usable;

enum {
    C_INTEGERS = FAMILY_SIGNED | FAMILY_UNSIGNED,
    INTEGERS = C_INTEGERS | FAMILY_FORTRAN_INTEGER,
    PAIRS = FAMILY_INTEGER_PAIR | FAMILY_REAL_PAIR | FAMILY_FORTRAN_REAL_PAIR
};

static operation_t operations[OPERATIONS] = {
    {"MPI_SUM", MPI_SUM, INTEGERS | FAMILY_REAL | FAMILY_COMPLEX, VALUES_SUMMANDS},
    {"MPI_PROD", MPI_PROD, INTEGERS | FAMILY_REAL | FAMILY_COMPLEX, VALUES_FACTORS},
    {"MPI_MIN", MPI_MIN, INTEGERS | FAMILY_REAL, VALUES_ANY},
    {"MPI_MAX", MPI_MAX, INTEGERS | FAMILY_REAL, VALUES_ANY},
    {"MPI_LAND", MPI_LAND, C_INTEGERS | FAMILY_LOGICAL, VALUES_TRUTHS},
    {"MPI_LOR", MPI_LOR, C_INTEGERS | FAMILY_LOGICAL, VALUES_TRUTHS},
    {"MPI_LXOR", MPI_LXOR, C_INTEGERS | FAMILY_LOGICAL, VALUES_TRUTHS},
    {"MPI_BAND", MPI_BAND, INTEGERS | FAMILY_BYTE, VALUES_ANY},
    {"MPI_BOR", MPI_BOR, INTEGERS | FAMILY_BYTE, VALUES_ANY},
    {"MPI_BXOR", MPI_BXOR, INTEGERS | FAMILY_BYTE, VALUES_ANY},
    {"MPI_MINLOC", MPI_MINLOC, PAIRS, VALUES_ANY},
    {"MPI_MAXLOC", MPI_MAXLOC, PAIRS, VALUES_ANY},
    {"a commutative user op", NULL, 0, VALUES_ANY},
    {"a noncommutative user op", NULL, 0, VALUES_ANY}};

static uint32_t blend(uint32_t left, uint32_t right)
{
    return left + right + left * right;
}

/* A word is the map x -> ax + b on 16 bits, with a odd; this composes two of them. */
static uint32_t compose(uint32_t left, uint32_t right)
{
    uint32_t left_scale = left >> 16 | 1, right_scale = right >> 16 | 1;
    return (left_scale * right_scale) << 16 | ((left * right_scale + right) & 0xffff);
}

static void combine(const void *in, void *inout, int count, MPI_Datatype type,
                    uint32_t (*rule)(uint32_t, uint32_t))
{
    int size, position = 0;
    MPI_Type_size(type, &size);
    int bytes = size * count, words = bytes / (int)sizeof(uint32_t);
    uint32_t *left = test_allocate(2, (size_t)bytes), *right = left + words;
    MPI_Pack(in, count, type, left, 2 * bytes, &position, MPI_COMM_SELF);
    MPI_Pack(inout, count, type, left, 2 * bytes, &position, MPI_COMM_SELF);
    for (int i = 0; i < words; i++)
        left[i] = rule(left[i], right[i]);
    position = 0;
    MPI_Unpack(left, bytes, &position, inout, count, type, MPI_COMM_SELF);
    free(left);
}

static void blend_all(void *in, void *inout, int *count, MPI_Datatype *type)
{
    combine(in, inout, *count, *type, blend);
}

static void compose_all(void *in, void *inout, int *count, MPI_Datatype *type)
{
    combine(in, inout, *count, *type, compose);
}

MPI_Op operation_create(const operation_t *operation)
{
    MPI_Op op;
    bool commutes = operation == &operations[USER_COMMUTATIVE];
    MPI_Op_create(commutes ? blend_all : compose_all, commutes, &op);
    return op;
}

static MPI_Datatype record_type(void)
{
    MPI_Datatype record;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 8, 16},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &record);
    MPI_Type_commit(&record);
    return record;
}

static int number_width(const element_t *element)
{
    if (element->family & (FAMILY_COMPLEX | FAMILY_FORTRAN_REAL_PAIR))
        return element->size / 2;
    return element->family & PAIRS ? element->size - (int)sizeof(int) : element->size;
}

/* An Open MPI built without Fortran has that language's types, but no ops on them. */
static bool has_ops(const element_t *element)
{
    int index = 0;
    while (!operation_takes(&operations[index], element))
        index++;
    char in, out;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int error = MPI_Allreduce(&in, &out, 0, element->type, operations[index].op, comm);
    MPI_Comm_free(&comm);
    return error == MPI_SUCCESS;
}

/* Before 4.1.5, Open MPI compares these as if they had a sign. */
static bool is_wrong_on_host(const element_t *element)
{
    return OMPI_MAJOR_VERSION == 4 && OMPI_RELEASE_VERSION < 5 &&
           element->type == MPI_UNSIGNED_LONG;
}

static void fill_tables(void)
{
    elements[LENGTH(elements) - 1].type = record_type();
    for (int i = 0; i < LENGTH(elements); i++) {
        element_t element = elements[i];
        MPI_Type_size(element.type, &element.size);
        element.width = number_width(&element);
        if (element.size > 0 && !is_wrong_on_host(&element) &&
            (element.family == FAMILY_OPAQUE || has_ops(&element)))
            elements[usable++] = element;
    }
    for (int i = PREDEFINED_OPERATIONS; i < OPERATIONS; i++)
        operations[i].op = operation_create(&operations[i]);
}

int element_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    return usable;
}

const element_t *element_at(int index)
{
    CHECK(index < element_count(), "there is no element %d", index);
    return &elements[index];
}

const element_t *element_of(MPI_Datatype type)
{
    int index = 0;
    while (element_at(index)->type != type)
        index++;
    return element_at(index);
}

bool element_is_host_only(const element_t *element)
{
    return element->family != FAMILY_OPAQUE && element->width > (int)sizeof(double);
}

const operation_t *operation_at(int index)
{
    element_count();
    CHECK(index < OPERATIONS, "there is no op %d", index);
    return &operations[index];
}

const operation_t *operation_of(MPI_Op op)
{
    int index = 0;
    while (operation_at(index)->op != op)
        index++;
    return operation_at(index);
}

bool operation_takes(const operation_t *operation, const element_t *element)
{
    if (!operation->families)
        return element->type == MPI_UINT32_T;
    return operation->families & element->family;
}
