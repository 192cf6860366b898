#include "tests/mpi/support/hold.h"

#include "tests/sim/sim.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * The simulated driver has a kernel of this name that does the same. Only the first block polls
 * the host, since hundreds would crowd every copy off the bus.
 */
static const char program[] = ".version 7.0\n"
                              ".target sm_70\n"
                              ".address_size 64\n"
                              ".global .u32 last_ended;\n"
                              ".visible .entry hold(.param .u64 flags)\n"
                              "{\n"
                              "    .reg .u64 address;\n"
                              "    .reg .u32 index, word, number;\n"
                              "    .reg .pred test;\n"
                              "    mov.u32 index, %tid.x;\n"
                              "    setp.ne.u32 test, index, 0;\n"
                              "    @test bra end;\n"
                              "    ld.param.u64 address, [flags];\n"
                              "    ld.volatile.global.u32 number, [address + 8];\n"
                              "    mov.u32 index, %ctaid.x;\n"
                              "    setp.ne.u32 test, index, 0;\n"
                              "    @test bra follow;\n"
                              "    st.volatile.global.u32 [address + 4], 1;\n"
                              "    membar.sys;\n"
                              "again:\n"
                              "    ld.volatile.global.u32 word, [address];\n"
                              "    setp.eq.u32 test, word, 0;\n"
                              "    @test bra again;\n"
                              "    st.volatile.global.u32 [last_ended], number;\n"
                              "follow:\n"
                              "    ld.volatile.global.u32 word, [last_ended];\n"
                              "    setp.ne.u32 test, word, number;\n"
                              "    @test bra follow;\n"
                              "end:\n"
                              "    barrier.sync 0;\n"
                              "    ret;\n"
                              "}\n";

struct hold {
    CUmodule module;
    CUfunction kernel;
    CUstream stream;
    struct {
        atomic_uint released, running, launches;
    } * flags;
    bool brief;
    sem_t released;
    pthread_t watchdog;
};

hold_t *hold_new(void)
{
    hold_t *hold = test_allocate(1, sizeof *hold);
    CU(cuModuleLoadData(&hold->module, program));
    CU(cuModuleGetFunction(&hold->kernel, hold->module, "hold"));
    CU(cuMemAllocHost((void **)&hold->flags, sizeof *hold->flags));
    hold->flags->launches = 0;
    return hold;
}

void hold_free(hold_t *hold)
{
    CU(cuMemFreeHost(hold->flags));
    CU(cuModuleUnload(hold->module));
    free(hold);
}

static void *watch(void *argument)
{
    hold_t *hold = argument;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += option_number("hold-seconds", 40);
    int waited = hold->brief ? usleep(100000) : -1;
    while (waited != 0 && (waited = sem_timedwait(&hold->released, &deadline)) != 0 &&
           errno == EINTR) {
    }
    hold->flags->released = 1;
    CHECK(hold->brief || waited == 0, "a call waits for a kernel that has nothing to do with it");
    return NULL;
}

/* No GPU has room for more than 2,048 threads on a multiprocessor. */
static void launch(hold_t *hold, CUstream stream, bool on_whole_gpu)
{
    enum {
        THREADS = 512,
        BLOCKS_EACH = 4
    };
    CUdevice device;
    int processors;
    CU(cuCtxGetDevice(&device));
    CU(cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    unsigned blocks = on_whole_gpu ? (unsigned)processors * BLOCKS_EACH : 1;
    hold->flags->released = 0;
    hold->flags->running = 0;
    hold->flags->launches++;
    CU(cuLaunchKernel(hold->kernel, blocks, 1, 1, on_whole_gpu ? THREADS : 1, 1, 1, 0, stream,
                      (void *[]){&hold->flags}, NULL));
}

void hold_launch(hold_t *hold, CUstream stream)
{
    launch(hold, stream, false);
}

void hold_launch_on_whole_gpu(hold_t *hold, CUstream stream)
{
    launch(hold, stream, true);
}

CUdeviceptr hold_release_word(const hold_t *hold)
{
    return (CUdeviceptr)&hold->flags->released;
}

static void start(hold_t *hold, CUstream stream, bool brief, bool on_whole_gpu)
{
    hold->stream = stream;
    hold->brief = brief;
    sem_init(&hold->released, 0, 0);
    launch(hold, stream, on_whole_gpu);
    CHECK(pthread_create(&hold->watchdog, NULL, watch, hold) == 0, "cannot start a thread");
    while (hold->flags->running == 0)
        usleep(100);
}

void hold_start(hold_t *hold, CUstream stream)
{
    start(hold, stream, false, false);
}

void hold_whole_gpu(hold_t *hold, CUstream stream)
{
    start(hold, stream, false, true);
}

void hold_briefly(hold_t *hold, CUstream stream)
{
    start(hold, stream, true, false);
}

void hold_fault(hold_t *hold, CUstream stream)
{
    void *nowhere = NULL;
    /* The simulated driver would report the address, which fails any job. */
    if (sim_control() != NULL)
        sim_control()->fail("kernel", 1, 1, SIM_USUAL_ERROR);
    CU(cuLaunchKernel(hold->kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&nowhere}, NULL));
}

void hold_release(hold_t *hold)
{
    sem_post(&hold->released);
    pthread_join(hold->watchdog, NULL);
    sem_destroy(&hold->released);
    CU(cuStreamSynchronize(hold->stream));
}
