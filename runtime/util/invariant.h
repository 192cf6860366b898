/*
 * Assertions, which --enable-debug turns on. They do not follow NDEBUG, because that would also
 * switch the assertions in Open MPI's headers.
 */
#ifndef ONC_RUNTIME_UTIL_INVARIANT_H
#define ONC_RUNTIME_UTIL_INVARIANT_H

#include <stdio.h>
#include <stdlib.h>

#ifndef ONC_DEBUG
#define ONC_DEBUG 0
#endif

#define INVARIANT(condition)                                                                       \
    (!ONC_DEBUG || (condition) ? (void)0                                                           \
                               : (fprintf(stderr, "ompi-nccl: %s:%d: invariant broken: %s\n",      \
                                          __FILE__, __LINE__, #condition),                         \
                                  abort()))

#endif
