/* To Open MPI, bfloat16 is a derived type with user-defined ops. The plug-in knows them by name. */
#include "streams/objects.h"

#pragma GCC visibility push(default)
#include <mpix_bfloat16.h>
#pragma GCC visibility pop

#include "runtime/kernels/bfloat16.h"

#include <pthread.h>
#include <stdio.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static MPI_Datatype bfloat16;
static MPI_Op ops[OPERATOR_COUNT];

/* The plug-in asks the same of a type, in runtime/datatype/reduction.c. */
static bool is_bfloat16(MPI_Datatype type)
{
    int size = 0;
    MPI_Aint start = 0;
    MPI_Aint extent = 0;
    MPI_Aint data_start = 0;
    MPI_Aint data_extent = 0;
    int unused = 0;
    int combiner = MPI_COMBINER_NAMED;
    PMPI_Type_size(type, &size);
    PMPI_Type_get_extent(type, &start, &extent);
    PMPI_Type_get_true_extent(type, &data_start, &data_extent);
    PMPI_Type_get_envelope(type, &unused, &unused, &unused, &combiner);
    return combiner != MPI_COMBINER_NAMED && size == 2 && extent == 2 && data_start == 0 &&
           data_extent == 2;
}

/* An op's function cannot return an error, so a wrong type ends the job. */
static inline void apply(operator_t op, const char *in, char *in_out, int count, MPI_Datatype type)
{
    if (type != bfloat16 && !is_bfloat16(type)) {
        (void)fputs("ompi-nccl: a bfloat16 op was given another datatype. Use MPIX_BFLOAT16.\n",
                    stderr);
        PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_TYPE);
    }
    for (size_t at = 0; at < (size_t)count * sizeof(uint16_t); at += sizeof(uint16_t)) {
        uint16_t left = 0;
        uint16_t right = 0;
        memcpy(&left, in + at, sizeof left);
        memcpy(&right, in_out + at, sizeof right);
        right = bfloat16_narrow(
            op, bfloat16_combine(op, bfloat16_widen(op, left), bfloat16_widen(op, right)));
        memcpy(in_out + at, &right, sizeof right);
    }
}

#define DEFINE_FUNCTION(op, name)                                                                  \
    static void apply_##op(void *in, void *in_out, int *count, MPI_Datatype *type)                 \
    {                                                                                              \
        apply(OPERATOR_##op, in, in_out, *count, *type);                                           \
    }

ONC_BFLOAT16_OPS(DEFINE_FUNCTION)

static void make_op(operator_t op, MPI_User_function *function, const char *name)
{
    const bfloat16_plugin_t *plugin = find_in_plugin(BFLOAT16_PLUGIN_TABLE);
    if (PMPI_Op_create(function, 1, &ops[op]) != MPI_SUCCESS) {
        ops[op] = MPI_OP_NULL;
    } else if (plugin != NULL) {
        plugin->name_op(ops[op], name);
    }
}

/*
 * MPI_Accumulate takes a predefined op on any type that is built from one predefined type, and
 * would add the bits as integers. It refuses a type that is built from two.
 */
static void make_handles(void)
{
    if (PMPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 1},
                                (MPI_Datatype[]){MPI_BYTE, MPI_SIGNED_CHAR},
                                &bfloat16) != MPI_SUCCESS ||
        PMPI_Type_commit(&bfloat16) != MPI_SUCCESS) {
        bfloat16 = MPI_DATATYPE_NULL;
    } else {
        PMPI_Type_set_name(bfloat16, "MPIX_BFLOAT16");
    }
#define MAKE_OP(op, name) make_op(OPERATOR_##op, apply_##op, "MPIX_BFLOAT16_" #name);
    ONC_BFLOAT16_OPS(MAKE_OP)
#undef MAKE_OP
}

MPI_Datatype MPIX_Bfloat16_type(void)
{
    pthread_once(&once, make_handles);
    return bfloat16;
}

MPI_Op MPIX_Bfloat16_op(MPI_Op predefined)
{
    pthread_once(&once, make_handles);
#define MATCH(op, name)                                                                            \
    if (predefined == MPI_##name) {                                                                \
        return ops[OPERATOR_##op];                                                                 \
    }
    ONC_BFLOAT16_OPS(MATCH)
#undef MATCH
    return MPI_OP_NULL;
}
