#include "runtime/util/parameters.h"

#include "runtime/util/help.h"

#include "opal_config.h"

#include "opal/mca/base/mca_base_var.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool parse_size(const char *text, size_t *size)
{
    static const char units[] = "kmgt";
    char *rest = NULL;
    errno = 0;
    *size = strtoull(text, &rest, 10);
    if (!isdigit((unsigned char)text[0]) || errno != 0) {
        return false;
    }
    rest += strspn(rest, " ");
    const char *unit = *rest != '\0' ? strchr(units, tolower((unsigned char)*rest)) : NULL;
    if (unit != NULL) {
        rest += strcasecmp(rest + 1, "ib") == 0 ? 2 : 1;
        if (__builtin_mul_overflow(*size, (size_t)1 << (10 * (unit - units + 1)), size)) {
            return false;
        }
    }
    return *rest == '\0' || strcasecmp(rest, "b") == 0;
}

static int find_choice(const char *const *choices, const char *text)
{
    for (int i = 0; choices[i] != NULL; i++) {
        if (strcasecmp(choices[i], text) == 0) {
            return i;
        }
    }
    return -1;
}

/* Stores the value of `text`, valid or not. */
static bool parse(const onc_parameter_t *parameter, const char *text)
{
    static const char *const truths[] = {"0",   "1",  "false",    "true",    "no", "yes",
                                         "off", "on", "disabled", "enabled", NULL};
    char *rest = NULL;
    long number = 0;
    switch (parameter->type) {
    case ONC_PARAMETER_INT:
        number = strtol(text, &rest, 10);
        *(int *)parameter->value = (int)number;
        return rest != text && *rest == '\0' && number >= parameter->least &&
               number <= parameter->most;
    case ONC_PARAMETER_BOOL:
        number = find_choice(truths, text);
        *(bool *)parameter->value = number % 2 == 1;
        return number >= 0;
    case ONC_PARAMETER_SIZE:
        return parse_size(text, parameter->value) &&
               *(size_t *)parameter->value >= (size_t)parameter->least;
    case ONC_PARAMETER_CHOICE:
        *(int *)parameter->value = find_choice(parameter->choices, text);
        return *(int *)parameter->value >= 0;
    case ONC_PARAMETER_TEXT:
        /* OPAL frees its copy when the component closes, which is before our last use. */
        free(*(char **)parameter->value);
        *(char **)parameter->value = strdup(text);
        return true;
    }
    return false;
}

static void describe_valid_values(const onc_parameter_t *parameter, char *valid, size_t size)
{
    if (parameter->type == ONC_PARAMETER_INT) {
        (void)snprintf(valid, size, "a whole number from %ld to %ld", parameter->least,
                       parameter->most);
    } else if (parameter->type == ONC_PARAMETER_SIZE) {
        (void)snprintf(valid, size, "a size of at least %ld bytes, such as 65536, 64k, 16M or 2G",
                       parameter->least);
    } else if (parameter->type == ONC_PARAMETER_CHOICE) {
        size_t used = 0;
        for (int i = 0; parameter->choices[i] != NULL && used < size; i++) {
            used += (size_t)snprintf(valid + used, size - used, "%s%s", i > 0 ? ", " : "",
                                     parameter->choices[i]);
        }
    } else {
        (void)snprintf(valid, size, "true, false, 1, 0");
    }
}

/*
 * All are registered as strings, because OPAL's typed variables accept other values than ours do.
 * Its booleans refuse "Yes" and "on", and ignore any enumerator that we supply. Its integers read
 * "010" as 8, "12x" as 12 and "" as 0 without a word. An enumerator could parse them for us, but
 * MPI_T would then show each number as an enumeration without items.
 */
static void register_parameter(const mca_base_component_t *component, onc_parameter_t *parameter)
{
    parameter->text = (char *)parameter->initial;
    mca_base_component_var_register(
        component, parameter->name, parameter->help, MCA_BASE_VAR_TYPE_STRING, NULL, 0, 0,
        OPAL_INFO_LVL_1 + parameter->level - 1, MCA_BASE_VAR_SCOPE_READONLY, &parameter->text);
    if (parse(parameter, parameter->text != NULL ? parameter->text : parameter->initial)) {
        return;
    }
    parse(parameter, parameter->initial);
    if (onc_speaks_for_job()) {
        char valid[160];
        describe_valid_values(parameter, valid, sizeof valid);
        onc_help(onc_runtime_topics(), "bad parameter", parameter->text, component->mca_type_name,
                 component->mca_component_name, parameter->name, valid, parameter->initial);
    }
}

void onc_parameters_register(const void *component, onc_parameter_t *table, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        register_parameter(component, &table[i]);
    }
}
