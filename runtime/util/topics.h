#ifndef ONC_RUNTIME_UTIL_TOPICS_H
#define ONC_RUNTIME_UTIL_TOPICS_H

#include "runtime/util/help.h"

#include <stdbool.h>

ONC_EXPORT const char *onc_runtime_topics(void);

/* True on one rank of the job, which prints the messages that all ranks would repeat. */
ONC_EXPORT bool onc_speaks_for_job(void);

#endif
