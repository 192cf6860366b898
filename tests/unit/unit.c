#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Automake counts this exit status as a skip. */
#define EXIT_SKIPPED 77

static int real_stderr;

void capture_stderr(void)
{
    real_stderr = dup(STDERR_FILENO);
    dup2(memfd_create("stderr", 0), STDERR_FILENO);
}

const char *captured_stderr(void)
{
    static char text[4096];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    dup2(real_stderr, STDERR_FILENO);
    ck_assert_int_ge(length, 0);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

int main(void)
{
    Suite *suite = suite_create(program_invocation_short_name);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 120);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    int run = srunner_ntests_run(runner);
    srunner_free(runner);
    if (run == 0)
        return EXIT_SKIPPED;
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
