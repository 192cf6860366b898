#include "tests/sim/check/support.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int rank, ranks;

static TCase *tests;
static int messages;
static sem_t stream_released;
static struct {
    pthread_barrier_t barrier;
    char data[sizeof(ncclUniqueId)];
} * shared;

void add_test(const TTest *test)
{
    tests = tests ? tests : tcase_create("strictness");
    tcase_add_test(tests, test);
}

void capture_messages(void)
{
    messages = memfd_create("messages", 0);
    ck_assert_int_eq(dup2(messages, STDERR_FILENO), STDERR_FILENO);
}

void expect_message(const char *words)
{
    char text[2048] = "";
    ck_assert_int_ge(pread(messages, text, sizeof text - 1, 0), 0);
    ck_assert_msg(strstr(text, words), "no \"%s\" in \"%s\"", words, text);
}

static void spawn(void (*body)(void))
{
    const pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        exit(0);
    }
}

void expect_death(void (*body)(void), int expected, const char *words)
{
    capture_messages();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(expected, SIG_DFL); /* a sanitizer's handler would exit instead */
    spawn(body);
    int status;
    wait(&status);
    ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == expected, "status %#x", status);
    expect_message(words);
}

void run_ranks(void (*body)(void), int count)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, (unsigned)count);
    ranks = count;
    for (rank = 0; rank < ranks; rank++) {
        spawn(body);
    }
    for (int status; wait(&status) > 0;) {
        if (WIFSIGNALED(status)) {
            raise(WTERMSIG(status));
        } else if (status != 0) {
            _exit(WEXITSTATUS(status));
        }
    }
}

void barrier(void)
{
    pthread_barrier_wait(&shared->barrier);
}

void share_from_first_rank(void *data, size_t bytes)
{
    if (rank == 0) {
        memcpy(shared->data, data, bytes);
    }
    barrier();
    memcpy(data, shared->data, bytes);
    barrier();
}

CUcontext start_cuda(int device)
{
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

CUstream new_stream(unsigned flags)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

CUdeviceptr new_buffer(size_t bytes)
{
    CUdeviceptr buffer;
    OK(cuMemAlloc(&buffer, bytes));
    return buffer;
}

CUdeviceptr new_words(size_t count, unsigned value)
{
    const CUdeviceptr buffer = new_buffer(count * sizeof value);
    OK(cuMemsetD32(buffer, value, count));
    OK(cuCtxSynchronize());
    return buffer;
}

unsigned word_at(CUdeviceptr address)
{
    unsigned word;
    OK(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}

size_t used_bytes(void)
{
    size_t free_bytes, total;
    OK(cuMemGetInfo(&free_bytes, &total));
    return total - free_bytes;
}

void launch_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, signal_t signal)
{
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, ""));
    GIVES(cuModuleGetFunction(&function, module, "onc_reduce_bor_f32"), CUDA_ERROR_NOT_FOUND);
    OK(cuModuleGetFunction(&function, module, "onc_copy"));
    batch_t batch = {.signal = signal,
                     .tasks = {{.bytes = bytes,
                                .vectors = bytes / 16,
                                .aligned = 1,
                                .sources = 1,
                                .first_target = 1,
                                .targets = 1}},
                     .addresses = {from, to}};
    OK(cuLaunchKernel(function, 2, 1, 1, KERNEL_THREADS, 1, 1, 0, NULL, (void *[]){&batch}, NULL));
}

static void wait_for_release(void *semaphore)
{
    sem_wait(semaphore);
}

void hold_stream(CUstream stream)
{
    sem_init(&stream_released, 0, 0);
    OK(cuLaunchHostFunc(stream, wait_for_release, &stream_released));
}

void release_stream(void)
{
    sem_post(&stream_released);
}

int main(void)
{
    setenv("ONC_SIM_DEVICES", "4", 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    tcase_set_timeout(tests, 60);
    Suite *suite = suite_create("simulator");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);
    const int run = srunner_ntests_run(runner);
    srunner_free(runner);
    return run == 0 ? 77 /* a skip */ : failed != 0;
}
