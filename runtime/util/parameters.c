/*
 * OPAL finds each parameter's text, and shows the typed value to ompi_info and MPI_T. We convert
 * the text, because OPAL silently reads "12x" as 12, "1.5M" as 1 and "big" as 0, knows no ranges,
 * and refuses "True".
 */
#include "runtime/util/parameters.h"

#include "runtime/util/help.h"

#include "opal_config.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/util/argv.h"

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
        /* OPAL frees `text` when the component closes, which is before our last use. */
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

/* Open MPI's reader of parameter files leaves carriage returns and no-break spaces in a value. */
static char *copy_trimmed(const char *text)
{
    static const char no_break_space[] = "\xc2\xa0";
    while (isspace((unsigned char)*text) || strncmp(text, no_break_space, 2) == 0) {
        text += *text == *no_break_space ? 2 : 1;
    }
    const char *end = text + strlen(text);
    while (end > text && (isspace((unsigned char)end[-1]) ||
                          (end - text > 1 && strncmp(end - 2, no_break_space, 2) == 0))) {
        end -= end[-1] == no_break_space[1] ? 2 : 1;
    }
    return strndup(text, (size_t)(end - text));
}

/* What the user wrote for the parameter that is being registered. */
static const char *written;

static int note_written(mca_base_var_enum_t *enumerator, const char *text, int *value)
{
    (void)enumerator;
    written = text;
    *value = 0;
    return OPAL_SUCCESS;
}

/* OPAL's enumerator of booleans, which it gives every such variable but does not always export. */
static mca_base_var_enum_t *boolean_enumerator(void)
{
    const mca_base_var_t *any = NULL;
    int index = mca_base_var_find("opal", "mca", "base", "component_disable_dlopen");
    return mca_base_var_get(index, &any) == OPAL_SUCCESS ? any->mbv_enumerator : NULL;
}

static mca_base_var_enum_t *create_enumerator(const onc_parameter_t *parameter)
{
    int count = opal_argv_count((char **)parameter->choices);
    mca_base_var_enum_value_t values[count + 1];
    for (int i = 0; i <= count; i++) {
        values[i] = (mca_base_var_enum_value_t){i, parameter->choices[i]};
    }
    mca_base_var_enum_t *enumerator = NULL;
    mca_base_var_enum_create(parameter->name, values, &enumerator);
    return enumerator;
}

static int register_variable(const mca_base_component_t *component,
                             const onc_parameter_t *parameter, mca_base_var_type_t type,
                             mca_base_var_enum_t *enumerator, void *storage)
{
    return mca_base_component_var_register(component, parameter->name, parameter->help, type,
                                           enumerator, 0, 0, OPAL_INFO_LVL_1 + parameter->level - 1,
                                           MCA_BASE_VAR_SCOPE_READONLY, storage);
}

/*
 * OPAL shows the text of a typed variable only to its enumerator, so note_written stands in for
 * that during the registration. Numbers borrow the enumerator of booleans for that long.
 */
static void register_typed(const mca_base_component_t *component, onc_parameter_t *parameter)
{
    static const mca_base_var_type_t types[] = {[ONC_PARAMETER_INT] = MCA_BASE_VAR_TYPE_INT,
                                                [ONC_PARAMETER_BOOL] = MCA_BASE_VAR_TYPE_BOOL,
                                                [ONC_PARAMETER_SIZE] = MCA_BASE_VAR_TYPE_SIZE_T,
                                                [ONC_PARAMETER_CHOICE] = MCA_BASE_VAR_TYPE_INT};
    bool is_choice = parameter->type == ONC_PARAMETER_CHOICE;
    mca_base_var_enum_t *enumerator =
        is_choice ? create_enumerator(parameter) : boolean_enumerator();
    if (enumerator == NULL) {
        return;
    }
    mca_base_var_enum_vfs_fn_t convert = enumerator->value_from_string;
    enumerator->value_from_string = note_written;
    int index = register_variable(component, parameter, types[parameter->type], enumerator,
                                  parameter->value);
    enumerator->value_from_string = convert;

    mca_base_var_t *variable = NULL;
    if (is_choice) {
        OBJ_RELEASE(enumerator);
    } else if (parameter->type != ONC_PARAMETER_BOOL &&
               mca_base_var_get(index, (const mca_base_var_t **)&variable) == OPAL_SUCCESS) {
        variable->mbv_enumerator = NULL;
    }
}

static void register_parameter(const mca_base_component_t *component, onc_parameter_t *parameter)
{
    written = NULL;
    if (parameter->type == ONC_PARAMETER_TEXT) {
        parameter->text = (char *)parameter->initial;
        register_variable(component, parameter, MCA_BASE_VAR_TYPE_STRING, NULL, &parameter->text);
        written = parameter->text;
    } else {
        register_typed(component, parameter);
    }
    char *text = written != NULL ? copy_trimmed(written) : NULL;
    if (text == NULL || *text == '\0') {
        parse(parameter, parameter->initial);
    } else if (!parse(parameter, text)) {
        parse(parameter, parameter->initial);
        char valid[160];
        describe_valid_values(parameter, valid, sizeof valid);
        if (onc_speaks_for_job()) {
            onc_help(onc_runtime_topics(), "bad parameter", text, component->mca_type_name,
                     component->mca_component_name, parameter->name, valid, parameter->initial);
        }
    }
    free(text);
}

void onc_parameters_register(const void *component, onc_parameter_t *table, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        register_parameter(component, &table[i]);
    }
}
