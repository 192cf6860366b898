#include "runtime/util/help.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

ONC_EMBED(topics, "tests/unit/topics.txt");

static const struct {
    const char *topic, *printed;
} examples[] = {
    {"first", "one word,\nthen [a bracket] and 7%\n"},
    {"first and more", "two\n\nparagraphs\n"},
    {"last", "three\n"},
    {"missing", "ompi-nccl: missing\n"},
};

START_TEST(prints_one_topic)
{
    capture_stderr();
    onc_help(topics, examples[_i].topic, "word", 7);
    const char *printed = captured_stderr();
    ck_assert_str_eq(printed, examples[_i].printed);
}
END_TEST

START_TEST(prints_before_mpirun_is_connected)
{
    setenv("OMPI_COMM_WORLD_SIZE", "2", 1);
    capture_stderr();
    onc_help(topics, "last");
    const char *printed = captured_stderr();
    ck_assert_str_eq(printed, "three\n");
}
END_TEST

void add_tests(TCase *tests)
{
    ADD_FOR_EACH(tests, prints_one_topic, examples);
    tcase_add_test(tests, prints_before_mpirun_is_connected);
}
