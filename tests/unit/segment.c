/* A process that no launcher cleans up after leaves no segment behind. */
#include "tests/unit/ipc_peer.h"
#include "tests/unit/unit.h"

#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FINALIZES,
    EXITS,
    IS_KILLED,
    ENDINGS
};

START_TEST(a_singleton_leaves_no_file)
{
    uint64_t *process =
        mmap(NULL, sizeof *process, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        ipc_start();
        *process = onc_segment_process();
        if (_i == FINALIZES) {
            ipc_stop();
        } else if (_i == IS_KILLED) {
            raise(SIGKILL);
        }
        _exit(0);
    }
    waitpid(child, NULL, 0);
    ck_assert_uint_ne(*process, 0);
    char pattern[64];
    glob_t found;
    sprintf(pattern, "/dev/shm/*%016" PRIx64 "*", *process);
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), GLOB_NOMATCH);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_singleton_leaves_no_file, 0, ENDINGS);
}
