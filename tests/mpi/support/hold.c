#include "tests/mpi/support/hold.h"

#include "tests/sim/sim.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* The simulated driver has a kernel of this name that does the same. */
static const char program[] = ".version 7.0\n"
                              ".target sm_70\n"
                              ".address_size 64\n"
                              ".visible .entry hold(.param .u64 flags)\n"
                              "{\n"
                              "    .reg .u64 address;\n"
                              "    .reg .u32 released;\n"
                              "    .reg .pred held;\n"
                              "    ld.param.u64 address, [flags];\n"
                              "    st.volatile.global.u32 [address + 4], 1;\n"
                              "    membar.sys;\n"
                              "again:\n"
                              "    ld.volatile.global.u32 released, [address];\n"
                              "    setp.eq.u32 held, released, 0;\n"
                              "    @held bra again;\n"
                              "    ret;\n"
                              "}\n";

struct hold {
    CUmodule module;
    CUfunction kernel;
    CUstream stream;
    struct {
        atomic_uint released, running;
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

static void start(hold_t *hold, CUstream stream, bool brief)
{
    hold->stream = stream;
    hold->brief = brief;
    hold->flags->released = 0;
    hold->flags->running = 0;
    sem_init(&hold->released, 0, 0);
    CHECK(pthread_create(&hold->watchdog, NULL, watch, hold) == 0, "cannot start a thread");
    CU(cuLaunchKernel(hold->kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&hold->flags}, NULL));
    while (hold->flags->running == 0)
        usleep(100);
}

void hold_start(hold_t *hold, CUstream stream)
{
    start(hold, stream, false);
}

void hold_briefly(hold_t *hold, CUstream stream)
{
    start(hold, stream, true);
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
