#include "opal_config.h"

#include "opal/mca/base/mca_base_var.h"
#include "opal/runtime/opal.h"

#include "runtime/util/parameters.h"
#include "tests/unit/unit.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int number, colour;
static bool flag;
static size_t size;
static char *text;

static const char *const colours[] = {"red", "green", NULL};

static onc_parameter_t table[] = {
    {"number", ONC_PARAMETER_INT, &number, "5", 1, "", .least = -1, .most = 100},
    {"flag", ONC_PARAMETER_BOOL, &flag, "true", 1, .help = ""},
    {"size", ONC_PARAMETER_SIZE, &size, "2k", 1, "", .least = 16},
    {"colour", ONC_PARAMETER_CHOICE, &colour, "red", 1, "", .choices = colours},
    {"text", ONC_PARAMETER_TEXT, &text, "plain", 1, .help = ""},
};

static const struct {
    const char *name, *written;
    long long value;
    const char *valid; /* NULL if what was written is */
} examples[] = {
    {"number", "100", 100, NULL},
    {"number", "-1", -1, NULL},
    {"number", "101", 5, "from -1 to 100"},
    {"number", "12x", 5, "from -1 to 100"},
    {"number", "4294967297", 5, "from -1 to 100"},
    {"number", "", 5, NULL},
    {"number", "010", 10, NULL},
    {"number", "\u00a07\r", 7, NULL},
    {"flag", "", true, NULL},
    {"flag", "0", false, NULL},
    {"flag", "False\r", false, NULL},
    {"flag", "No", false, NULL},
    {"flag", "ON", true, NULL},
    {"flag", "maybe", true, "true, false"},
    {"size", "16", 16, NULL},
    {"size", "64k", 64 << 10, NULL},
    {"size", "16M", 16 << 20, NULL},
    {"size", "3 MiB", 3 << 20, NULL},
    {"size", "5gb", 5LL << 30, NULL},
    {"size", "15", 2048, "at least 16"},
    {"size", "-1", 2048, "64k"},
    {"size", "1.5M", 2048, "64k"},
    {"size", "64k\u00a0 ", 64 << 10, NULL},
    {"size", "big", 2048, "64k"},
    {"size", "k", 2048, "64k"},
    {"size", "16777217T", 2048, "64k"},
    {"size", "99999999999999999999", 2048, "64k"},
    {"colour", "GrEeN", 1, NULL},
    {"colour", "1", 0, "red, green"},
    {"colour", "gre", 0, "red, green"},
};

/* Returns what registering prints. */
static const char *register_with(const char *name, const char *written)
{
    static const mca_base_component_t component = {
        .mca_project_name = "opal", .mca_type_name = "unit", .mca_component_name = "test"};
    char variable[64];
    sprintf(variable, "OMPI_MCA_unit_test_%s", name);
    setenv(variable, written, 1);
    ck_assert_int_eq(opal_init_util(NULL, NULL), 0);
    capture_stderr();
    onc_parameters_register(&component, table, sizeof table / sizeof *table);
    return captured_stderr();
}

static long long value_of(const char *name)
{
    const long long values[] = {number, flag, (long long)size, colour};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        if (strcmp(table[i].name, name) == 0) {
            return values[i];
        }
    }
    abort();
}

START_TEST(takes_a_value_or_explains_why_not)
{
    const char *printed = register_with(examples[_i].name, examples[_i].written);
    ck_assert_int_eq(value_of(examples[_i].name), examples[_i].value);
    if (examples[_i].valid == NULL) {
        ck_assert_str_eq(printed, "");
    } else {
        assert_contains(printed, examples[_i].written);
        assert_contains(printed, examples[_i].name);
        assert_contains(printed, examples[_i].valid);
    }
}
END_TEST

START_TEST(keeps_defaults_and_text_after_opal_ends)
{
    ck_assert_str_eq(register_with("text", "Some Path\r"), "");
    opal_finalize_util();
    ck_assert_str_eq(text, "Some Path");
    ck_assert(number == 5 && flag && size == 2048 && colour == 0);
}
END_TEST

START_TEST(shows_opal_typed_values)
{
    static const mca_base_var_type_t types[] = {MCA_BASE_VAR_TYPE_INT, MCA_BASE_VAR_TYPE_BOOL,
                                                MCA_BASE_VAR_TYPE_SIZE_T, MCA_BASE_VAR_TYPE_INT};
    static const bool enumerated[] = {false, true, false, true};
    /* The second time stands for a second session. */
    for (int session = 0; session < 2; session++) {
        register_with("size", "1m");
        const mca_base_var_t *variable = NULL;
        int index = mca_base_var_find(NULL, "unit", "test", table[_i].name);
        ck_assert_int_eq(mca_base_var_get(index, &variable), 0);
        ck_assert_int_eq(variable->mbv_type, types[_i]);
        ck_assert_ptr_eq(variable->mbv_storage, table[_i].value);
        ck_assert((variable->mbv_enumerator != NULL) == enumerated[_i]);
        ck_assert_int_eq(size, 1 << 20);
        mca_base_var_group_deregister(variable->mbv_group_index);
    }
}
END_TEST

START_TEST(leaves_other_booleans_to_opal)
{
    static bool other;
    register_with("other", "true");
    mca_base_var_register(NULL, "unit", "test", "other", "", MCA_BASE_VAR_TYPE_BOOL, NULL, 0, 0,
                          OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY, &other);
    ck_assert(other);
}
END_TEST

void add_tests(TCase *tests)
{
    ADD_FOR_EACH(tests, takes_a_value_or_explains_why_not, examples);
    tcase_add_test(tests, keeps_defaults_and_text_after_opal_ends);
    tcase_add_loop_test(tests, shows_opal_typed_values, 0, 4);
    tcase_add_test(tests, leaves_other_booleans_to_opal);
}
