/* Whole random programs finish, and give what they give on host buffers without the plug-in.
 *
 *   --seed=N --programs=N  the first seed, and how many    --print  print each program first
 *   --bytes=N              largest block                   --host   host buffers only, and no CUDA
 *   --seconds=N            after which one program counts as hung
 *   --kernels --captures --whole-gpu --full-card --own-nccl    what else the programs do
 *
 * A seed means the same program for as long as the options and the number of ranks stay the same.
 */
#include "tests/mpi/generator/program.h"
#include "tests/mpi/generator/references.h"
#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/own_nccl.h"
#include "tests/mpi/support/start.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The pause lets every rank say where it is before the first exit ends the job. */
static void on_alarm(int number)
{
    (void)number;
    raise(SIGUSR1);
    sleep(1);
    CHECK(false, "the program hangs"); // NOLINT(bugprone-signal-handler,cert-sig30-c): job is lost
}

static void run_seed(long seed, const bounds_t *bounds, totals_t *totals)
{
    static program_t program;
    test_replay("--seed=%ld --programs=1", seed);
    program_draw(&program, seed, bounds);
    if (world_rank == 0 && option_number("print", 0))
        program_print(&program);
    alarm((unsigned)option_number("seconds", 60));
    program_run(&program, totals);
    alarm(0);
}

static void report_routes(routes_t made, long programs)
{
    if (world_rank != 0)
        return;
    printf("pass %ld, shared %ld, nccl %ld, staged %ld\n", made.pass, made.shared, made.nccl,
           made.staged);
    CHECK(programs < 10 || !expecting_gpu() || made.gpu >= programs,
          "hardly any call ran on the GPU, so this showed little");
}

static unsigned allowed(const char *option, surrounding_t surrounding)
{
    return option_number(option, 0) ? 1U << surrounding : 0;
}

static void seeds(void)
{
    bounds_t bounds = {
        .ranks = world_size,
        .most_bytes = (int)option_number("bytes", 16 * KIB),
        .host_only = option_number("host", 0),
        .surroundings = allowed("kernels", BESIDE_KERNEL) | allowed("captures", BESIDE_CAPTURE) |
                        allowed("whole-gpu", BESIDE_WHOLE_GPU) |
                        allowed("full-card", BESIDE_FULL_CARD),
        .own_nccl = option_number("own-nccl", 0),
        .spans_gpus = getenv("NCCL_HOSTID") != NULL || getenv("TEST_DEVICE") != NULL};
    MPI_Allreduce(MPI_IN_PLACE, &bounds.spans_gpus, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
    if (bounds.surroundings != 0)
        surroundings_change(BESIDE_NOTHING);
    long first = option_number("seed", 1), programs = option_number("programs", 20);
    CHECK(bounds.most_bytes > 0 && programs > 0, "--bytes and --programs must be 1 or more");
    totals_t totals = {0};
    routes_t before = bounds.host_only ? (routes_t){0} : routes_now();
    signal(SIGALRM, on_alarm);
    for (long seed = first; seed < first + programs; seed++)
        run_seed(seed, &bounds, &totals);
    own_nccl_stop();
    references_free();
    if (world_rank == 0)
        printf("%ld programs; rank 0 took %ld steps, checked %ld collectives and kept %ld "
               "persistent requests over a reallocation\n",
               programs, totals.steps, totals.collectives, totals.same_address);
    if (!bounds.host_only)
        report_routes(routes_since(before), programs);
}

int main(int argc, char **argv)
{
    return test_main_or_host(argc, argv, &(test_case_t){"seeds", seeds}, 1);
}
