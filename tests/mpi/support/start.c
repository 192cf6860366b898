#include "tests/mpi/support/start.h"

int test_main_or_host(int argc, char **argv, const test_case_t *cases, int count)
{
    test_setup(argc, argv);
    if (chosen_memory() == MEMORY_DEVICE)
        return test_main(argc, argv, cases, count);
    MPI_Init(NULL, NULL);
    test_run_cases(cases, count);
    return MPI_Finalize();
}

memory_t chosen_memory(void)
{
    return option_number("host", 0) ? MEMORY_HOST : MEMORY_DEVICE;
}
