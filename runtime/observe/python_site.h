/* Finds the lines of a Python program that led to an MPI call. */
#ifndef ONC_RUNTIME_OBSERVE_PYTHON_SITE_H
#define ONC_RUNTIME_OBSERVE_PYTHON_SITE_H

#include <limits.h>

typedef struct {
    int number; /* 0 if there is no such line, and then the names are not set */
    char file[PATH_MAX], function[NAME_MAX];
} python_line_t;

typedef struct {
    python_line_t own;     /* the innermost line in the user's own files */
    python_line_t library; /* the innermost line of all, unless that is the user's own */
} python_site_t;

void python_site_find(python_site_t *site);

#endif
