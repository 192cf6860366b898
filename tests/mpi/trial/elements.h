/* The predefined types and ops, and inputs whose reductions are exact in any order. */
#ifndef TEST_TRIAL_ELEMENTS_H
#define TEST_TRIAL_ELEMENTS_H

#include "tests/mpi/support/test.h"

typedef enum {
    FAMILY_SIGNED = 1 << 0,
    FAMILY_UNSIGNED = 1 << 1,
    FAMILY_FORTRAN_INTEGER = 1 << 2, /* as signed, without the logical ops */
    FAMILY_REAL = 1 << 3,
    FAMILY_COMPLEX = 1 << 4,
    FAMILY_LOGICAL = 1 << 5,
    FAMILY_BYTE = 1 << 6,
    FAMILY_INTEGER_PAIR = 1 << 7,
    FAMILY_REAL_PAIR = 1 << 8,
    FAMILY_FORTRAN_REAL_PAIR = 1 << 9, /* the index is a real too */
    FAMILY_OPAQUE = 1 << 10            /* moved, never reduced */
} family_t;

typedef struct {
    const char *name;
    MPI_Datatype type;
    family_t family;
    int size;  /* of the packed element */
    int width; /* of one number in it */
} element_t;

typedef enum {
    VALUES_SUMMANDS,
    VALUES_FACTORS,
    VALUES_TRUTHS,
    VALUES_ANY
} values_t;

typedef struct {
    const char *name;
    MPI_Op op;
    unsigned families; /* none for a user op, which takes any type built of MPI_UINT32_T */
    values_t values;
} operation_t;

/* Those that this Open MPI has. */
int element_count(void);
const element_t *element_at(int index);
const element_t *element_of(MPI_Datatype type);

/* Long double, which no GPU holds. */
bool element_is_host_only(const element_t *element);

/* The predefined ops, then a commutative and a noncommutative user op. */
enum {
    PREDEFINED_OPERATIONS = 12,
    USER_COMMUTATIVE = PREDEFINED_OPERATIONS,
    USER_ORDERED,
    OPERATIONS
};
const operation_t *operation_at(int index);
const operation_t *operation_of(MPI_Op op);
bool operation_takes(const operation_t *operation, const element_t *element);

/* Another handle for a user op, which the caller frees. */
MPI_Op operation_create(const operation_t *operation);

/* Writes one rank's input to a reduction, packed. */
void values_fill(const element_t *element, values_t values, int rank, uint64_t seed, char *packed,
                 size_t count);

#endif
