#include "runtime/util/topics.h"

#include <stdlib.h>
#include <string.h>

ONC_EMBED(runtime_topics, "runtime/util/help-runtime.txt");

const char *onc_runtime_topics(void)
{
    return runtime_topics;
}

bool onc_speaks_for_job(void)
{
    /* Components are registered before Open MPI knows its rank. */
    const char *rank = getenv("PMIX_RANK");
    return rank == NULL || strcmp(rank, "0") == 0;
}
