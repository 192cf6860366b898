#include "runtime/util/help.h"

#include "opal_config.h"

#include "opal/util/proc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A topic runs from its heading to the next heading or comment. */
static char *copy_topic(const char *topics, const char *topic)
{
    char heading[128];
    (void)snprintf(heading, sizeof heading, "[%s]\n", topic);
    const char *text = strstr(topics, heading);
    if (text == NULL) {
        return NULL;
    }
    text += strlen(heading);
    const char *end = text;
    while (*end != '\0' && !(end[0] == '\n' && (end[1] == '[' || end[1] == '#'))) {
        end++;
    }
    while (end > text && end[-1] == '\n') {
        end--;
    }
    return strndup(text, (size_t)(end - text));
}

void onc_help(const char *topics, const char *topic, ...)
{
    char *format = copy_topic(topics, topic);
    char *message = NULL;
    va_list arguments;
    va_start(arguments, topic);
    if (format != NULL && vasprintf(&message, format, arguments) >= 0) {
        (void)fprintf(stderr, "%s\n", message);
        free(message);
    } else {
        (void)fprintf(stderr, "ompi-nccl: %s\n", topic);
    }
    va_end(arguments);
    free(format);
}

const char *onc_hostname(void)
{
    return opal_process_info.nodename != NULL ? opal_process_info.nodename : "this host";
}
