#include "tests/mpi/support/test.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_SKIPPED = 77
};

int world_rank, world_size;
static char **arguments = (char *[]){NULL}; /* the Check suites have none */
static const char *running_case = "set-up";
static _Thread_local char note[512], replay[128];

static int environment_number(const char *name, int otherwise)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

void test_note(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(note, sizeof note, format, values);
    va_end(values);
}

void test_replay(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(replay, sizeof replay, format, values);
    va_end(values);
}

static void print_whereabouts(void)
{
    dprintf(STDERR_FILENO, "rank %d is in %s%s%s%s%s\n", world_rank, running_case,
            *note ? ": " : "", note, *replay ? "; replay with " : "", replay);
}

static struct sigaction crash_handlers[NSIG];

static void on_signal(int number)
{
    print_whereabouts(); // NOLINT(bugprone-signal-handler,cert-sig30-c): the job is lost anyway
    if (number == SIGUSR1)
        return;
    sigaction(number, &crash_handlers[number], NULL);
    if (number != SIGSEGV) /* A fault repeats by itself, with its address. */
        raise(number);
}

static const struct sigaction signal_action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};

/* After MPI_Init, which sets handlers of its own. */
static void catch_crashes(void)
{
    sigaction(SIGSEGV, &signal_action, &crash_handlers[SIGSEGV]);
    sigaction(SIGABRT, &signal_action, &crash_handlers[SIGABRT]);
}

/* mpirun forwards SIGUSR1, by which the runner asks a job that hangs where it is. */
void test_setup(int argc, char **argv)
{
    (void)argc;
    arguments = argv + 1;
    world_rank = environment_number("OMPI_COMM_WORLD_RANK", 0);
    world_size = environment_number("OMPI_COMM_WORLD_SIZE", 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigaction(SIGUSR1, &signal_action, NULL);
}

static void run_case(const test_case_t *test)
{
    running_case = test->name;
    test->run();
    running_case = "tear-down";
    *note = *replay = '\0';
    if (world_rank == 0)
        printf("ok %s\n", test->name);
}

void test_run_cases(const test_case_t *cases, int count)
{
    bool named = false;
    catch_crashes();
    for (char **word = arguments; *word; word++) {
        if (**word == '-')
            continue;
        int found = 0;
        while (found < count && strcmp(cases[found].name, *word) != 0)
            found++;
        CHECK(found < count, "this program has no case named %s", *word);
        run_case(&cases[found]);
        named = true;
    }
    for (int i = 0; i < count && !named; i++)
        run_case(&cases[i]);
}

static void on_mpi_error(MPI_Comm *comm, int *error, ...)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    (void)comm;
    MPI_Error_string(*error, text, &length);
    CHECK(false, "%s", text);
}

void test_start(int argc, char **argv, int thread_level)
{
    int provided;
    test_setup(argc, argv);
    gpu_start();
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    CHECK(provided >= thread_level, "MPI gives thread level %d, not %d", provided, thread_level);

    if (option_number("fatal", 0) != 0)
        return;
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_mpi_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
}

int test_main_mpi_first(int argc, char **argv, const test_case_t *cases, int count)
{
    int provided;
    test_setup(argc, argv);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    gpu_start();
    test_run_cases(cases, count);
    return MPI_Finalize();
}

int test_main(int argc, char **argv, const test_case_t *cases, int count)
{
    test_start(argc, argv, MPI_THREAD_SINGLE);
    test_run_cases(cases, count);
    return MPI_Finalize();
}

const char *option_text(const char *name, const char *otherwise)
{
    size_t length = strlen(name);
    const char *value = otherwise;
    for (char **word = arguments; *word; word++) {
        if (strncmp(*word, "--", 2) != 0 || strncmp(*word + 2, name, length) != 0)
            continue;
        const char *rest = *word + 2 + length;
        if (*rest == '=' || *rest == '\0')
            value = *rest ? rest + 1 : "1";
    }
    return value;
}

long option_number(const char *name, long otherwise)
{
    const char *text = option_text(name, NULL);
    if (!text)
        return otherwise;
    char *end;
    long number = strtol(text, &end, 10);
    CHECK(end != text && *end == '\0', "--%s needs a whole number, not \"%s\"", name, text);
    return number;
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    fprintf(stderr, "FAILED on rank %d in %s (%s:%d): %s\n", world_rank, running_case,
            basename(file), line, message);
    if (*note || *replay)
        print_whereabouts();
    _exit(EXIT_FAILURE);
}

void test_skip(const char *reason)
{
    printf("skipped: %s\n", reason);
    _exit(EXIT_SKIPPED);
}

void test_check_cuda(CUresult result, const char *call, const char *file, int line)
{
    if (result == CUDA_SUCCESS)
        return;
    const char *name = "an unknown error";
    cuGetErrorName(result, &name);
    test_fail(file, line, "%s gave %s (%d)", call, name, (int)result);
}

void *test_allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    CHECK(memory, "no host memory for %zu items of %zu bytes", count, size);
    return memory;
}

CUdevice gpu_device(void)
{
    CUdevice device;
    int devices = environment_number("TEST_DEVICES", 1);
    CU(cuDeviceGet(&device, environment_number("TEST_DEVICE", world_rank % devices)));
    return device;
}

void gpu_use(CUdevice device)
{
    CUcontext context;
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxSetCurrent(context));
}

void gpu_start(void)
{
    CUresult result = cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
        test_skip("no GPU");
    CU(result);
    gpu_use(gpu_device());
}

CUcontext gpu_create_context(void)
{
    CUcontext context;
#if CUDA_VERSION >= 13000
    CU(cuCtxCreate(&context, NULL, 0, gpu_device()));
#else
    CU(cuCtxCreate(&context, 0, gpu_device()));
#endif
    return context;
}

void *gpu_create_green_context(void)
{
#if CUDA_VERSION >= 12040
    CUdevResource all, part, rest;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUcontext context;
    unsigned parts = 1;
    CU(cuDeviceGetDevResource(gpu_device(), &all, CU_DEV_RESOURCE_TYPE_SM));
    CU(cuDevSmResourceSplitByCount(&part, &parts, &all, &rest, 0, 16));
    CU(cuDevResourceGenerateDesc(&description, &part, 1));
    CU(cuGreenCtxCreate(&green, description, gpu_device(), CU_GREEN_CTX_DEFAULT_STREAM));
    CU(cuCtxFromGreenCtx(&context, green));
    CU(cuCtxSetCurrent(context));
    return green;
#else
    test_skip("green contexts need CUDA 12.4");
#endif
}

void gpu_destroy_green_context(void *green)
{
    CU(cuCtxSetCurrent(NULL));
#if CUDA_VERSION >= 12040
    CU(cuGreenCtxDestroy(green));
#else
    (void)green;
#endif
}

void gpu_reset(void)
{
    CU(cuDevicePrimaryCtxReset(gpu_device()));
    CU(cuCtxSetCurrent(NULL));
}

bool gpu_is_simulated(void)
{
    char name[256];
    CU(cuDeviceGetName(name, sizeof name, gpu_device()));
    return strstr(name, "Simulated GPU") != NULL;
}
