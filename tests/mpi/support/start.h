/* For programs that also run without CUDA, and so on Open MPI without the plug-ins. */
#ifndef TEST_SUPPORT_START_H
#define TEST_SUPPORT_START_H

#include "tests/mpi/support/memory.h"

/* As test_main, but under --host CUDA is never started. */
int test_main_or_host(int argc, char **argv, const test_case_t *cases, int count);

/* Device memory, or host memory under --host. */
memory_t chosen_memory(void);

#endif
