/* A user-defined op, and the way in which a program would reduce device buffers by it. */
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"

/* The type is MPI_DOUBLE, or a vector of single ones at equal distances. */
/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature */
static void add(void *input, void *output, int *count, MPI_Datatype *type)
{
    int size;
    MPI_Aint lowest, extent;
    MPI_Type_size(*type, &size);
    MPI_Type_get_extent(*type, &lowest, &extent);
    size_t length = (size_t)*count * (size_t)extent / sizeof(double);
    for (size_t i = 0; i < length; i += (size_t)(extent / size))
        ((double *)output)[i] += ((const double *)input)[i];
}

MPI_Op user_op_sum(void)
{
    static MPI_Op op = MPI_OP_NULL;
    if (op == MPI_OP_NULL)
        MPI_Op_create(add, true, &op);
    return op;
}

/* The copy back includes the gaps, which must then hold what they held on the device. */
static void copy_gaps(entry_t *entry)
{
    gpu_copy(entry->call.output, entry->output.address, pattern_span(&entry->output.pattern));
}

const method_t span_by_hand_method = {.name = "span-by-hand",
                                      .run = run_staged_by_hand,
                                      .begin_round = copy_gaps,
                                      .bounces = true,
                                      .bounce_memory = MEMORY_PINNED,
                                      MPI_METHOD};
