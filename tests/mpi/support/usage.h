/* What a process holds, as the system and the driver see it. */
#ifndef TEST_SUPPORT_USAGE_H
#define TEST_SUPPORT_USAGE_H

#include "tests/mpi/support/test.h"

typedef struct {
    long device; /* bytes in use on the current device, by every process */
    long heap;   /* bytes from malloc */
    long resident;
    long descriptors;
    long shared_mappings;
} usage_t;

usage_t usage_now(void);
long device_bytes_used(void);

#endif
