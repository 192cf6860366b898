#include "common/topics.h"

#include <stdlib.h>
#include <string.h>

ONC_EMBED(common_topics, "common/help-common.txt");

const char *onc_common_topics(void)
{
    return common_topics;
}

bool onc_speaks_for_job(void)
{
    /* Components are registered before Open MPI knows its rank. */
    const char *rank = getenv("PMIX_RANK");
    return rank == NULL || strcmp(rank, "0") == 0;
}
