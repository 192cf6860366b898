/* Finds the place in the application that called MPI. */
#ifndef ONC_RUNTIME_OBSERVE_CALL_SITE_H
#define ONC_RUNTIME_OBSERVE_CALL_SITE_H

#include <stdint.h>

typedef struct {
    const char *object; /* the path of a program or library, empty if unknown; never freed */
    uint64_t address;   /* within the call instruction, as that file's symbols count */
} call_site_t;

/* The innermost frame of this thread that is neither Open MPI's nor ours. */
call_site_t call_site_find(void);

#endif
