/* The layouts of datatypes, and the pack kernel that reads them, or the host in its place. */
#include "runtime/datatype/layout.h"
#include "runtime/datatype/packing.h"
#include "runtime/transfer/claim.h"
#include "tests/unit/operand.h"
#include "tests/unit/singleton.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_BLOCKS = 12,
    MOST_DEPTH = 4,
    ELEMENTS = 3,
    MANY = 20 * 1000 * 1000
};

/* Commits the type, and frees it. */
static layout_t layout_of(MPI_Datatype type)
{
    layout_t layout;
    MPI_Type_commit(&type);
    ck_assert(onc_layout_build(type, &layout));
    MPI_Type_free(&type);
    return layout;
}

#define RUN(offset, stride, bytes, start)                                                          \
    {                                                                                              \
        offset, stride, bytes, start, 0, 0                                                         \
    }

static const struct {
    MPI_Aint offsets[4];
    int lengths[4];
    size_t run_count;
    run_t last_run;
} examples[] = {
    {{0, 4, 8}, {4, 4, 2}, 1, RUN(0, 0, 10, 0)},          /* adjacent blocks join */
    {{8, 24, 40, 56}, {4, 4, 4, 4}, 1, RUN(8, 16, 4, 0)}, /* a vector */
    {{0, -16, -32}, {8, 8, 8}, 1, RUN(0, -16, 8, 0)},     /* backwards */
    {{0, 2, 16, 17}, {2, 2, 1, 3}, 1, RUN(0, 16, 4, 0)},  /* a vector of structs */
    {{0, 99, 8}, {4, 0, 4}, 1, RUN(0, 8, 4, 0)},          /* an empty block */
    {{0, 0, 0}, {4, 4, 4}, 1, RUN(0, 0, 4, 0)},           /* one block sent thrice */
    {{0, 8, 20, 40}, {4, 4, 4, 4}, 2, RUN(20, 20, 4, 8)}, /* the stride changes */
    {{0, 8}, {4, 2}, 2, RUN(8, 0, 2, 4)},                 /* the length changes */
};

START_TEST(finds_the_fewest_runs)
{
    MPI_Datatype type;
    MPI_Type_create_hindexed(4, examples[_i].lengths, examples[_i].offsets, MPI_BYTE, &type);
    layout_t layout = layout_of(type);
    ck_assert_uint_eq(layout.run_count, examples[_i].run_count);
    ck_assert_mem_eq(&layout.runs[layout.run_count - 1], &examples[_i].last_run, sizeof(run_t));
    free(layout.runs);
}
END_TEST

static MPI_Datatype small_struct(void)
{
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 3}, (MPI_Aint[]){0, 8, 20},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_SHORT}, &type);
    return type;
}

START_TEST(keeps_repetition)
{
    MPI_Datatype element = small_struct(), types[4];
    MPI_Type_contiguous(MANY, element, &types[0]);
    MPI_Type_vector(MANY, 5, 7, element, &types[1]);
    /* No test could wait for a walk over the 10^12 elements of these two. */
    const int sizes[] = {20000, 20000, 20000}, parts[] = {10000, 10000, 10000},
              starts[] = {1, 2, 3};
    MPI_Type_create_subarray(3, sizes, parts, starts, MPI_ORDER_C, element, &types[2]);
    MPI_Type_create_subarray(3, sizes, parts, starts, MPI_ORDER_FORTRAN, MPI_FLOAT, &types[3]);
    for (int i = 0; i < LENGTH(types); i++) {
        layout_t layout = layout_of(types[i]);
        ck_assert_uint_le(layout.run_count, 16);
        free(layout.runs);
    }
    MPI_Type_free(&element);
}
END_TEST

START_TEST(needs_no_table_for_a_vector)
{
    MPI_Datatype type;
    MPI_Type_vector(MANY, 3, 5, MPI_DOUBLE, &type);
    layout_t layout = layout_of(type);
    ck_assert_uint_eq(layout.run_count, 1);
    ck_assert_uint_eq(layout.address_bits % sizeof(double), 0);
    free(layout.runs);
}
END_TEST

/* Blocks that often repeat a length or a gap, some of `inner` and some of `unit`. */
static MPI_Datatype draw_struct(uint64_t *seed, MPI_Datatype inner, MPI_Datatype unit, int count)
{
    int lengths[MOST_BLOCKS], length = 1, gap = 1;
    MPI_Aint offsets[MOST_BLOCKS], end = 0;
    MPI_Datatype types[MOST_BLOCKS], type;
    bool backwards = random_percent(seed, 30);
    for (int i = 0; i < count; i++) {
        int at = backwards ? count - 1 - i : i;
        length = random_percent(seed, 30) ? 1 + random_below(seed, 5) : length;
        gap = random_percent(seed, 30) ? random_below(seed, 3) : gap;
        types[at] = random_percent(seed, 70) ? inner : unit;
        lengths[at] = length;
        end += gap * type_extent(unit);
        offsets[at] = end - types[at]->super.lb;
        end += length * type_extent(types[at]);
    }
    MPI_Type_create_struct(count, lengths, offsets, types, &type);
    return type;
}

/* Frees `inner`. No two blocks of the result overlap, within an element or between elements. */
static MPI_Datatype draw_around(uint64_t *seed, MPI_Datatype inner, MPI_Datatype unit)
{
    MPI_Datatype type, resized;
    int count = 1 + random_below(seed, inner->super.size < 500 ? MOST_BLOCKS : 2);
    int length = 1 + random_below(seed, 3), stride = length + random_below(seed, 3);
    if (random_percent(seed, 40)) {
        type = draw_struct(seed, inner, unit, count);
    } else {
        MPI_Type_vector(count, length, random_percent(seed, 20) ? -stride : stride, inner, &type);
    }
    MPI_Aint span = type->super.true_ub - type->super.true_lb;
    MPI_Type_create_resized(type, type->super.true_lb,
                            span + random_below(seed, 2) * type_extent(unit), &resized);
    MPI_Type_free(&type);
    MPI_Type_free(&inner);
    return resized;
}

/* Open MPI's own packing says what the kernel should do. */
static void move_on_host(block_t block, uint64_t first, operand_t *packed, direction_t direction)
{
    int size = (int)block_bytes(block), position = 0;
    char *whole = test_allocate(size, 1);
    MPI_Pack((void *)block.base, ELEMENTS, block.type, whole, size, &position, MPI_COMM_SELF);
    if (direction == TO_PACKED) {
        memcpy(packed->wanted, whole + first, packed->allocation.bytes);
    } else {
        memcpy(whole + first, packed->wanted, packed->allocation.bytes);
        position = 0;
        MPI_Unpack(whole, size, &position, (void *)block.base, ELEMENTS, block.type, MPI_COMM_SELF);
    }
    free(whole);
}

static void check_window(onc_gpu_t *gpu, uint64_t seed, MPI_Datatype unit)
{
    MPI_Datatype type;
    MPI_Type_dup(unit, &type);
    for (int depth = 1 + random_below(&seed, MOST_DEPTH); depth > 0; depth--) {
        type = draw_around(&seed, type, unit);
    }
    MPI_Type_commit(&type);
    uint64_t size = unit->super.size;
    int units = (int)(type->super.size * ELEMENTS / size), skipped = random_below(&seed, units);
    uint64_t first = skipped * size, bytes = (1 + random_below(&seed, units - skipped)) * size;
    direction_t direction = random_percent(&seed, 50) ? TO_PACKED : FROM_PACKED;

    operand_t typed = operand_new(size, type_extent(type) * ELEMENTS);
    operand_t packed = operand_new(0, bytes);
    block_t block = {typed.address - type->super.lb, ELEMENTS, type};
    strided_t sides[] = {[TO_PACKED] = {0}, [FROM_PACKED] = {.base = packed.address}};
    row_list_t list = {.arguments.row_bytes = sizeof(row_t)};
    launcher_t launcher;
    CU(onc_packing_describe(gpu, block, first, &sides[TO_PACKED]));
    onc_rows_add(&list, &sides[direction], &sides[!direction], bytes);
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, NULL);
    onc_claim_t claim = {.way = CLAIM_BY_HOST};
    if (random_percent(&seed, 30)) {
        onc_claim_cover(&claim, &launcher);
    }
    CU(onc_rows_launch(&list, &launcher, 0));
    block.base = (uintptr_t)typed.wanted - type->super.lb;
    move_on_host(block, first, &packed, direction);
    operand_check(&typed, "the typed buffer");
    operand_check(&packed, "the packed buffer");
    MPI_Type_free(&type);
}

START_TEST(packs_and_unpacks_any_window)
{
    const MPI_Datatype units[] = {MPI_BYTE, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX};
    onc_gpu_t *gpu = operand_gpu();
    for (uint64_t trial = 0; trial < 200; trial++) {
        check_window(gpu, random_fork(_i, trial), units[_i]);
    }
}
END_TEST

static void stop_mpi(void)
{
    MPI_Finalize();
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_mpi_alone, stop_mpi);
    ADD_FOR_EACH(tests, finds_the_fewest_runs, examples);
    tcase_add_test(tests, keeps_repetition);
    tcase_add_test(tests, needs_no_table_for_a_vector);
    tcase_add_loop_test(tests, packs_and_unpacks_any_window, 0, 5);
}
