/* What every test program needs: checks, options, named cases and a GPU to run on. */
#ifndef TEST_SUPPORT_TEST_H
#define TEST_SUPPORT_TEST_H

#include <cuda.h>
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Ends the job with a printf-style message unless the condition holds. */
#define CHECK(condition, ...) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, __VA_ARGS__))
#define CU(call) test_check_cuda((call), #call, __FILE__, __LINE__)

typedef struct {
    const char *name;
    void (*run)(void);
} test_case_t;

/* From mpirun's environment, so they are set before MPI starts. */
extern int world_rank, world_size;

/* Reads the command line and the rank. Starts neither MPI nor CUDA. */
void test_setup(int argc, char **argv);

/* Runs the cases that the command line names, or all of them. */
void test_run_cases(const test_case_t *cases, int count);

/* test_setup, gpu_start, then MPI_Init_thread at the given level. MPI errors fail the test:
 * by a handler of ours, or with --fatal by MPI's own. */
void test_start(int argc, char **argv, int thread_level);

/* A whole main(): test_start, test_run_cases, MPI_Finalize. */
int test_main(int argc, char **argv, const test_case_t *cases, int count);

/* Another: CUDA starts after MPI_Init_thread, and error handlers are left as they are. */
int test_main_mpi_first(int argc, char **argv, const test_case_t *cases, int count);

/* Options are written --name=value; a bare --name has the value 1. */
const char *option_text(const char *name, const char *otherwise);
long option_number(const char *name, long otherwise);

/* What this thread is doing, and the options that would repeat it. Both are printed if a check
 * fails, if the process crashes, or when the runner ends a job that hangs. */
void test_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void test_replay(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
_Noreturn void test_skip(const char *reason);
void test_check_cuda(CUresult result, const char *call, const char *file, int line);

/* Zeroed memory, never NULL. */
void *test_allocate(size_t count, size_t size);

/* A seeded sequence: every rank that starts from one state draws the same numbers. */
uint64_t random_next(uint64_t *state);
int random_below(uint64_t *state, int limit);
bool random_percent(uint64_t *state, int percent);
uint64_t random_fork(uint64_t seed, uint64_t label);
void random_fill(uint64_t seed, void *data, size_t bytes);

/* The device that the runner gave this rank (TEST_DEVICE, else 0), or each of TEST_DEVICES in
 * turn. */
CUdevice gpu_device(void);

/* Makes that device's primary context current; skips the test where there is no GPU. */
void gpu_start(void);
void gpu_use(CUdevice device);

/* A context of the program's own on that device, which becomes current. */
CUcontext gpu_create_context(void);

/* A green context on that device, which becomes current; skips the test before CUDA 12.4. */
void *gpu_create_green_context(void);
void gpu_destroy_green_context(void *green);

/* As cudaDeviceReset: everything in the primary context is lost, and none is current. */
void gpu_reset(void);

bool gpu_is_simulated(void);

#endif
