/* Each program defines add_tests; unit.c has its main(). */
#ifndef TEST_UNIT_H
#define TEST_UNIT_H

#include <check.h>

#undef fail /* Check's obsolete macro; the simulator has a call of that name */

#define ADD_FOR_EACH(tests, test, table)                                                           \
    tcase_add_loop_test(tests, test, 0, (int)(sizeof(table) / sizeof *(table)))

#define assert_contains(text, part)                                                                \
    ck_assert_msg(strstr(text, part) != NULL, "\"%s\" is not in \"%s\"", part, text)

void add_tests(TCase *tests);

/* Diverts standard error, and returns what it received in between. */
void capture_stderr(void);
const char *captured_stderr(void);

#endif
