#include "runtime/util/help.h"

#include "compat/help.h"
#include "runtime/util/hash.h"

#include "opal/util/proc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ONC_EMBED(runtime_topics, "runtime/util/help-runtime.txt");

const char *onc_runtime_topics(void)
{
    return runtime_topics;
}

/* Only mpirun sets this variable. Other launchers may accept a message and never show it. */
static bool mpirun_aggregates(void)
{
    const char *ranks = getenv("OMPI_COMM_WORLD_SIZE");
    return ranks != NULL && strcmp(ranks, "1") != 0 && COMPAT_HELP_IS_CONNECTED;
}

bool onc_speaks_for_job(void)
{
    /* Components may be registered before Open MPI knows its rank. */
    const char *rank = getenv("PMIX_RANK");
    return rank == NULL || strcmp(rank, "0") == 0 || mpirun_aggregates();
}

/* A topic runs from its heading to the next heading or comment. */
static char *copy_topic(const char *topics, const char *topic, bool *direct)
{
    char heading[128];
    int length = snprintf(heading, sizeof heading, "[%s]", topic);
    const char *found = strstr(topics, heading);
    if (found == NULL) {
        return NULL;
    }
    *direct = strncmp(found + length, " direct\n", strlen(" direct\n")) == 0;
    const char *text = strchr(found + length, '\n') + 1;
    const char *end = text;
    while (*end != '\0' && !(end[-1] == '\n' && (*end == '[' || *end == '#'))) {
        end++;
    }
    return strndup(text, (size_t)(end - text));
}

void onc_help(const char *topics, const char *topic, ...)
{
    bool direct = false;
    char *format = copy_topic(topics, topic, &direct);
    char *message = NULL;
    va_list arguments;
    va_start(arguments, topic);
    int length = format != NULL ? vasprintf(&message, format, arguments) : -1;
    va_end(arguments);
    free(format);
    if (length < 0) {
        (void)fprintf(stderr, "ompi-nccl: %s\n", topic);
        return;
    }
    /* The key includes the text, or mpirun would drop a second failure under the same topic. */
    char key[128];
    (void)snprintf(key, sizeof key, "%s (%08x)", topic,
                   (unsigned)hash_more(HASH_START, message, (size_t)length));
    if (direct || !mpirun_aggregates() || !compat_send_help(key, message)) {
        (void)fputs(message, stderr);
    }
    free(message);
}

const char *onc_hostname(void)
{
    return opal_process_info.nodename != NULL ? opal_process_info.nodename : "this host";
}
