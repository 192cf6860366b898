/* Flattened datatypes, and the pack kernel that reads them. */
#include "collectives/core/layout.h"
#include "collectives/kernels/launcher.h"
#include "tests/unit/operand.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_BLOCKS = 12,
    ELEMENTS = 7
};

typedef struct {
    int64_t offset;
    uint64_t bytes;
} block_t;

static layout_t flatten(const block_t *blocks, int count)
{
    layout_t layout = {0};
    for (int i = 0; i < count; i++) {
        ck_assert(layout_add(&layout, blocks[i].offset, blocks[i].bytes));
    }
    ck_assert(layout_finish(&layout));
    return layout;
}

static const struct {
    block_t blocks[4];
    size_t run_count;
    run_t last_run;
} examples[] = {
    {{{0, 4}, {4, 4}, {8, 2}}, 1, {0, 0, 10, 0}},            /* adjacent blocks join */
    {{{8, 4}, {24, 4}, {40, 4}, {56, 4}}, 1, {8, 16, 4, 0}}, /* a vector */
    {{{0, 8}, {-16, 8}, {-32, 8}}, 1, {0, -16, 8, 0}},       /* backwards */
    {{{0, 2}, {2, 2}, {16, 1}, {17, 3}}, 1, {0, 16, 4, 0}},  /* a vector of structs */
    {{{0, 4}, {99, 0}, {8, 4}}, 1, {0, 8, 4, 0}},            /* an empty block */
    {{{0, 4}, {0, 4}, {0, 4}}, 1, {0, 0, 4, 0}},             /* one block sent thrice */
    {{{0, 4}, {8, 4}, {20, 4}, {40, 4}}, 2, {20, 20, 4, 8}}, /* the stride changes */
    {{{0, 4}, {8, 2}}, 2, {8, 0, 2, 4}},                     /* the length changes */
};

START_TEST(finds_the_fewest_runs)
{
    layout_t layout = flatten(examples[_i].blocks, LENGTH(examples[_i].blocks));
    ck_assert_uint_eq(layout.run_count, examples[_i].run_count);
    ck_assert_mem_eq(&layout.runs[layout.run_count - 1], &examples[_i].last_run, sizeof(run_t));
    free(layout.runs);
}
END_TEST

/* Blocks that often repeat a length or a gap. Returns the extent; the lower bound is -extent/2. */
static int64_t draw_blocks(uint64_t *seed, int64_t unit, block_t *blocks, int count)
{
    int64_t end = 0, length = 1, gap = 1;
    for (int i = 0; i < count; i++) {
        length = random_percent(seed, 30) ? 1 + random_below(seed, 40) : length;
        gap = random_percent(seed, 30) ? random_below(seed, 3) : gap;
        blocks[i] = (block_t){(end + gap) * unit, (uint64_t)(length * unit)};
        end += gap + length;
    }
    int64_t half = (end + 1) / 2 * unit;
    bool backwards = random_percent(seed, 30);
    for (int i = 0; i < count; i++) {
        blocks[i].offset -= half;
        if (backwards) {
            blocks[i].offset = -blocks[i].offset - (int64_t)blocks[i].bytes;
        }
    }
    return 2 * half;
}

static void move_on_host(const packing_t *packing, const block_t *blocks, int count, char *typed,
                         char *packed)
{
    uint64_t position = 0;
    for (int i = 0; i < ELEMENTS * count; i++) {
        char *block = typed + i / count * packing->extent + blocks[i % count].offset;
        for (uint64_t b = 0; b < blocks[i % count].bytes; b++, position++) {
            uint64_t at = position - packing->first;
            if (at < packing->bytes) {
                *(packing->unpack ? &block[b] : &packed[at]) =
                    *(packing->unpack ? &packed[at] : &block[b]);
            }
        }
    }
}

static void check_window(onc_gpu_t *gpu, uint64_t seed, uint32_t unit)
{
    block_t blocks[MOST_BLOCKS] = {0};
    int count = 1 + random_below(&seed, MOST_BLOCKS);
    packing_t packing = {.unit = unit, .unpack = random_percent(&seed, 50)};
    packing.extent = draw_blocks(&seed, unit, blocks, count);
    layout_t layout = flatten(blocks, count);
    ck_assert_uint_eq(layout.address_bits % unit, 0);
    int units = (int)(layout.bytes * ELEMENTS / unit), skipped = random_below(&seed, units);
    packing.first = (uint64_t)skipped * unit;
    packing.bytes = (uint64_t)(1 + random_below(&seed, units - skipped)) * unit;

    operand_t typed = operand_new(unit, packing.extent * ELEMENTS);
    operand_t packed = operand_new(unit, packing.bytes);
    operand_t runs = operand_new(0, layout.run_count * sizeof(run_t));
    memcpy(runs.wanted, layout.runs, runs.allocation.bytes);
    operand_upload(&runs);
    packing.typed = typed.address + packing.extent / 2;
    packing.packed = packed.address;
    packing.element_bytes = layout.bytes;
    packing.runs = runs.address;
    packing.run_count = layout.run_count;
    packing.only_run = layout.runs[0];
    CU(launch_packing(gpu, ONC_STREAM_KERNELS, &packing));
    move_on_host(&packing, blocks, count, typed.wanted + packing.extent / 2, packed.wanted);
    operand_check(&typed, "the typed buffer");
    operand_check(&packed, "the packed buffer");
    operand_check(&runs, "the runs");
    free(layout.runs);
}

START_TEST(packs_and_unpacks_any_window)
{
    onc_gpu_t *gpu = operand_gpu();
    for (uint64_t trial = 0; trial < 60; trial++) {
        check_window(gpu, random_fork(_i, trial), 1U << _i);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    ADD_FOR_EACH(tests, finds_the_fewest_runs, examples);
    tcase_add_loop_test(tests, packs_and_unpacks_any_window, 0, 5);
}
