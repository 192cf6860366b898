#ifndef ONC_COMMON_TOPICS_H
#define ONC_COMMON_TOPICS_H

#include "common/help.h"

#include <stdbool.h>

const char *onc_common_topics(void);

/* For what all ranks of a job find alike: one of them says it. */
bool onc_speaks_for_job(void);

#endif
