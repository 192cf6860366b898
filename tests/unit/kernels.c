/* The launcher and every copy and reduction kernel but bfloat16's, against a plain reference. */
#include "runtime/kernels/launcher.h"
#include "tests/sim/sim.h"
#include "tests/unit/operand.h"
#include "tests/unit/reference.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

enum {
    RANKS = 5 /* one more than the loads that a kernel keeps in flight */
};

typedef enum {
    INTO_OTHERS,
    IN_PLACE,
    SCAN,
    EXCLUSIVE_SCAN_IN_PLACE,
    FORMS
} form_t;

typedef struct {
    reduction_t reduction;
    form_t form;
    size_t count, extent;
    size_t offset, skew; /* buffer i starts at offset + i * skew */
} trial_t;

static const struct {
    const char *name;
    reduction_t reduction;
} kernels[] = {
#define LIST(op, element) {#op " " #element, {OPERATOR_##op, ELEMENT_##element, NULL, NULL}},
    ONC_PLAIN_REDUCTIONS(LIST)};

static onc_gpu_t *gpu;

static void start(void)
{
    gpu = operand_gpu();
}

static void draw_values(const trial_t *trial, const operand_t *operand)
{
    static uint64_t seed = 1;
    for (size_t i = 0; i < trial->count; i++) {
        reference_draw(trial->reduction.element, &seed, operand->wanted + i * trial->extent);
    }
    operand_upload(operand);
}

static void fold_on_host(const trial_t *trial, const operand_t *sources,
                         const operand_t *const *targets, size_t at)
{
    char totals[RANKS][VECTOR_BYTES];
    for (int i = 0; i < RANKS; i++) {
        memcpy(totals[i], i == 0 ? sources[0].wanted + at : totals[i - 1], trial->extent);
        if (i > 0) {
            reference_apply(trial->reduction, totals[i], sources[i].wanted + at);
        }
    }
    for (int i = 0; i < RANKS; i++) {
        if (targets[i] != NULL) {
            reference_copy(trial->reduction.element, targets[i]->wanted + at,
                           totals[trial->form >= SCAN ? i : RANKS - 1]);
        }
    }
}

static const operand_t *target_of(form_t form, const operand_t *operands, int rank)
{
    if (form == EXCLUSIVE_SCAN_IN_PLACE) {
        return rank + 1 < RANKS ? &operands[rank + 1] : NULL;
    }
    return &operands[form == IN_PLACE ? rank : RANKS + rank];
}

static void run_trial(const trial_t *trial, const char *name)
{
    size_t bytes = trial->count * trial->extent;
    int used = trial->form == INTO_OTHERS || trial->form == SCAN ? 2 * RANKS : RANKS;
    operand_t operands[2 * RANKS] = {0};
    for (int i = 0; i < used; i++) {
        operands[i] = operand_new(trial->offset + i * trial->skew, bytes);
    }
    const operand_t *targets[RANKS];
    uint64_t from[RANKS], to[RANKS];
    for (int i = 0; i < RANKS; i++) {
        draw_values(trial, &operands[i]);
        targets[i] = target_of(trial->form, operands, i);
        from[i] = operands[i].address;
        to[i] = targets[i] != NULL ? targets[i]->address : 0;
    }
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, &trial->reduction);
    onc_launcher_add(&launcher, trial->form >= SCAN ? FOLD_PREFIX : FOLD_TOTAL, bytes, from, RANKS,
                     to, RANKS);
    CU(onc_launcher_close(&launcher, 0));
    for (size_t at = 0; at < bytes; at += trial->extent) {
        fold_on_host(trial, operands, targets, at);
    }
    char what[128];
    snprintf(what, sizeof what, "%s, form %d, count %zu, offset %zu, skew %zu", name, trial->form,
             trial->count, trial->offset, trial->skew);
    for (int i = 0; i < used; i++) {
        operand_check(&operands[i], what);
    }
}

/* Less than a vector, edges alone, one block of threads, and several. The forms take turns. */
START_TEST(reduces_as_the_reference_does)
{
    static const size_t sizes[] = {0, 96, 400, 8400, 1000};
    trial_t trial = {.reduction = kernels[_i].reduction, .form = _i % FORMS};
    trial.extent = reference_extent(trial.reduction.element);
    size_t step = reference_alignment(trial.reduction.element);
    const size_t alignments[][2] = {{0, 0}, {step, 0}, {0, step}};
    for (int a = 0; a < LENGTH(alignments); a++) {
        for (int s = 0; s < LENGTH(sizes); s++) {
            trial.count = sizes[s] / trial.extent + 1;
            trial.offset = alignments[a][0];
            trial.skew = alignments[a][1];
            trial.form = (trial.form + 1) % FORMS;
            run_trial(&trial, kernels[_i].name);
        }
    }
}
END_TEST

static void check_copy(size_t bytes, size_t from, size_t to, size_t also_to)
{
    operand_t operands[] = {operand_new(from, bytes), operand_new(also_to, bytes),
                            operand_new(to, bytes)};
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, NULL);
    onc_launcher_add(&launcher, FOLD_TOTAL, bytes, &operands[0].address, 1,
                     (uint64_t[]){operands[1].address, operands[2].address}, 2);
    CU(onc_launcher_close(&launcher, 0));
    char what[96];
    snprintf(what, sizeof what, "%zu bytes from %zu to %zu and %zu", bytes, from, to, also_to);
    for (int i = LENGTH(operands) - 1; i >= 0; i--) {
        memmove(operands[i].wanted, operands[0].wanted, bytes);
        operand_check(&operands[i], what);
    }
}

START_TEST(copies_from_every_offset)
{
    static const size_t sizes[] = {1, 15, 16, 143, 145, 161, 300, 9001, 70001};
    size_t from = _i;
    for (int s = 0; s < LENGTH(sizes); s++) {
        check_copy(sizes[s], from, 0, 0);
        check_copy(sizes[s], from, from, from + 16);
        check_copy(sizes[s], from, 127 - s, 3 * from);
    }
}
END_TEST

/* The grid is smaller than these, so threads come round again. */
START_TEST(copies_more_than_a_grid_holds)
{
    gpu->multiprocessors = 1;
    check_copy(3 * MIB + 5, _i, 0, 0);
}
END_TEST

/* Naming one target many times makes the task large enough to be divided into stretches. */
START_TEST(gives_blocks_stretches_of_their_own_on_small_pages)
{
    size_t bytes = 8 * MIB + 12345;
    operand_t source = operand_new(_i, bytes), target = operand_new(0, bytes);
    uint64_t targets[BATCH_ADDRESSES - 1];
    for (int i = 0; i < LENGTH(targets); i++) {
        targets[i] = target.address;
    }
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS,
                      _i == 0 ? NULL : &(reduction_t){.op = OPERATOR_bor, .element = ELEMENT_u8});
    launcher.small_pages = true;
    onc_launcher_add(&launcher, FOLD_TOTAL, bytes, &source.address, 1, targets, LENGTH(targets));
    CU(onc_launcher_close(&launcher, 0));
    ck_assert_uint_gt(launcher.batch.tasks[0].rounds, 0);
    memcpy(target.wanted, source.wanted, bytes);
    operand_check(&target, "the target");
    operand_check(&source, "the source");
}
END_TEST

static const struct {
    unsigned tasks, targets;
    uint64_t launches;
} batches[] = {
    {0, 1, 0},
    {1, 1, 1},
    {BATCH_TASKS, 1, 1},
    {BATCH_TASKS + 1, 1, 2},
    {2, BATCH_ADDRESSES / 2 - 1, 1},
    {2, BATCH_ADDRESSES / 2, 2},
    {1, BATCH_ADDRESSES - 1, 1},
};

static volatile uint64_t *new_flag(uint64_t *flag)
{
    buffer_t page = buffer_new(MEMORY_PINNED, sizeof(uint64_t));
    *flag = device_address(page.data);
    return memset(page.data, 0, page.bytes);
}

/* Task t copies its own length of the source to `targets` places in a row. */
START_TEST(fills_each_launch_and_signals_after_the_last)
{
    const size_t longest = 9000;
    unsigned tasks = batches[_i].tasks, targets = batches[_i].targets;
    operand_t source = operand_new(0, longest);
    operand_t result = operand_new(0, longest * tasks * targets + 1);
    uint64_t flag;
    volatile uint64_t *signalled = new_flag(&flag);
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, NULL);
    for (size_t t = 0, at = 0; t < tasks; t++) {
        uint64_t addresses[BATCH_ADDRESSES];
        for (unsigned i = 0; i < targets; i++, at += longest) {
            addresses[i] = result.address + at;
            memcpy(result.wanted + at, source.wanted, longest / (t + 1));
        }
        onc_launcher_add(&launcher, FOLD_TOTAL, longest / (t + 1), &source.address, 1, addresses,
                         targets);
        onc_launcher_add_copy(&launcher, 0, source.address, result.address);
        onc_launcher_add_copy(&launcher, 1, source.address, source.address);
    }
    CU(onc_launcher_close(&launcher, flag));
    operand_check(&result, "the result");
    operand_check(&source, "the source");
    ck_assert_uint_eq(*signalled, 1);
    ck_assert_uint_eq(sim_control()->calls("cuLaunchKernel"), batches[_i].launches);
}
END_TEST

START_TEST(signals_by_a_kernel_where_streams_cannot_write)
{
    uint64_t flag;
    volatile uint64_t *signalled = new_flag(&flag);
    sim_control()->fail("cuStreamWriteValue64", 1, SIM_ALWAYS, CUDA_ERROR_NOT_SUPPORTED);
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, NULL);
    CU(onc_launcher_close(&launcher, flag));
    CU(cuCtxSynchronize());
    ck_assert_uint_eq(*signalled, 1);
}
END_TEST

START_TEST(stops_at_the_first_error_and_does_not_signal)
{
    operand_t source = operand_new(0, 64), target = operand_new(0, 64);
    uint64_t flag;
    volatile uint64_t *signalled = new_flag(&flag);
    sim_control()->fail("cuLaunchKernel", 1, 1, CUDA_ERROR_OUT_OF_MEMORY);
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, NULL);
    for (int i = 0; i <= BATCH_TASKS; i++) {
        onc_launcher_add_copy(&launcher, 1, source.address + i, target.address + i);
    }
    ck_assert_int_eq(onc_launcher_close(&launcher, flag), CUDA_ERROR_OUT_OF_MEMORY);
    operand_check(&target, "the target");
    operand_check(&source, "the source");
    ck_assert_uint_eq(*signalled, 0);
}
END_TEST

/* From a stream write, the same code would mean only that a kernel has to signal. */
START_TEST(keeps_an_earlier_error_when_it_has_no_task_left)
{
    uint64_t flag;
    volatile uint64_t *signalled = new_flag(&flag);
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, NULL);
    launcher.result = CUDA_ERROR_NOT_SUPPORTED;
    ck_assert_int_eq(onc_launcher_close(&launcher, flag), CUDA_ERROR_NOT_SUPPORTED);
    CU(cuCtxSynchronize());
    ck_assert_uint_eq(*signalled, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, NULL);
    ADD_FOR_EACH(tests, reduces_as_the_reference_does, kernels);
    tcase_add_loop_test(tests, copies_from_every_offset, 0, VECTOR_BYTES);
    tcase_add_loop_test(tests, copies_more_than_a_grid_holds, 0, 2);
    tcase_add_loop_test(tests, gives_blocks_stretches_of_their_own_on_small_pages, 0, 2);
    ADD_FOR_EACH(tests, fills_each_launch_and_signals_after_the_last, batches);
    tcase_add_test(tests, signals_by_a_kernel_where_streams_cannot_write);
    tcase_add_test(tests, stops_at_the_first_error_and_does_not_signal);
    tcase_add_test(tests, keeps_an_earlier_error_when_it_has_no_task_left);
}
