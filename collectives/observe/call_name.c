#include "collectives/observe/call_name.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>

enum {
    NAME_SIZE = 40
};

static char names[KIND_COUNT][FORM_COUNT][NAME_SIZE];

static void spell_names(void)
{
    for (kind_t kind = 0; kind < KIND_COUNT; kind++) {
        const char *name = kind_name(kind);
        snprintf(names[kind][FORM_BLOCKING], NAME_SIZE, "MPI_%s", name);
        snprintf(names[kind][FORM_NONBLOCKING], NAME_SIZE, "MPI_I%c%s", tolower(name[0]), name + 1);
        snprintf(names[kind][FORM_PERSISTENT], NAME_SIZE, "MPI_%s_init", name);
    }
}

const char *call_name(kind_t kind, form_t form)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, spell_names);
    return names[kind][form];
}
