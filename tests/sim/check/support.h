/* Shared by the simulator's own tests. Each test has a process in which CUDA has not started. */
#ifndef ONC_SIM_CHECK_SUPPORT_H
#define ONC_SIM_CHECK_SUPPORT_H

#include "runtime/kernels/arguments.h"
#include "tests/sim/sim.h"

#include <check.h>
#include <cuda.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdlib.h>

#undef fail /* Check's, which hides the member of sim_control_t */

#define OK(call) ck_assert_int_eq(call, 0)
#define GIVES(call, result) ck_assert_int_eq(call, result)
#define COUNTS(which, expected) ck_assert_uint_eq(sim_control()->counter(which), expected)
#define MIB ((size_t)1 << 20)

/* Defines a test and adds it to the suite. */
#define TEST(name)                                                                                 \
    START_TEST(name);                                                                              \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        add_test(name);                                                                            \
    }                                                                                              \
    static void name##_fn(int _i CK_ATTRIBUTE_UNUSED)

/* A test that passes only if its body is killed by the signal, having printed the words. */
#define FATAL_TEST(name, signal, words)                                                            \
    static void name##_body(void);                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        expect_death(name##_body, signal, words);                                                  \
    }                                                                                              \
    static void name##_body(void)

/* A test whose body runs in several processes, which know `rank` and `ranks`. */
#define PARALLEL_TEST(name, count)                                                                 \
    static void name##_body(void);                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        run_ranks(name##_body, count);                                                             \
    }                                                                                              \
    static void name##_body(void)

extern int rank, ranks;

void add_test(const TTest *test);
void expect_death(void (*body)(void), int signal, const char *words);

/* Ends as the first rank to fail does. */
void run_ranks(void (*body)(void), int count);
void barrier(void);
void share_from_first_rank(void *data, size_t bytes);

/* From here on stderr is kept, for expect_message. */
void capture_messages(void);
void expect_message(const char *words);

CUcontext start_cuda(int device);
CUstream new_stream(unsigned flags);
CUdeviceptr new_buffer(size_t bytes);
CUdeviceptr new_words(size_t count, unsigned value);
unsigned word_at(CUdeviceptr address);
size_t used_bytes(void);

/* Our copy kernel, in two blocks on the legacy stream. */
void launch_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, signal_t signal);

/* The stream does nothing more until release_stream. */
void hold_stream(CUstream stream);
void release_stream(void);

#endif
