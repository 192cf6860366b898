#include "collectives/call/messages.h"

#include "collectives/call/settings.h"

#include <stdarg.h>
#include <stdio.h>

ONC_EMBED(topics, "collectives/help-coll-nccl.txt");

const char *coll_topics(void)
{
    return topics;
}

void log_detail(const char *format, ...)
{
    if (settings.verbose < 1) {
        return;
    }
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say("detail", onc_hostname(), text);
}
