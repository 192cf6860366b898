/* Registers a table of MCA parameters and checks their values. */
#ifndef ONC_RUNTIME_UTIL_PARAMETERS_H
#define ONC_RUNTIME_UTIL_PARAMETERS_H

#include "runtime/util/export.h"

#include <stddef.h>

typedef enum {
    ONC_PARAMETER_INT,    /* int, from `least` to `most` */
    ONC_PARAMETER_BOOL,   /* bool */
    ONC_PARAMETER_SIZE,   /* size_t, at least `least`; accepts 64k, 16M, 2G */
    ONC_PARAMETER_CHOICE, /* int: an index into `choices`, which match in any letter case */
    ONC_PARAMETER_TEXT    /* char *, never NULL */
} onc_parameter_type_t;

typedef struct {
    const char *name;
    onc_parameter_type_t type;
    void *value;
    const char *initial; /* as a user would write it */
    int level;           /* 1 to 9, as in ompi_info --level */
    const char *help;
    long least, most;
    const char *const *choices; /* ends with NULL */
    char *text;                 /* OPAL's storage of a text parameter */
} onc_parameter_t;

/* `component` is an mca_base_component_t. A bad value is reported and the default is used. */
ONC_EXPORT void onc_parameters_register(const void *component, onc_parameter_t *table,
                                        size_t count);

#endif
