/* Messages for the user. Their texts are compiled in, so that an installation can be moved. */
#ifndef ONC_RUNTIME_UTIL_HELP_H
#define ONC_RUNTIME_UTIL_HELP_H

#include "runtime/util/export.h"

#include <stdbool.h>

/* Defines `const char symbol[]` as a file on the include path, followed by a zero byte. */
#define ONC_EMBED(symbol, file)                                                                    \
    __asm__(".pushsection .rodata\n.balign 16\n" #symbol ":\n.incbin \"" file                      \
            "\"\n.byte 0\n.popsection");                                                           \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

/*
 * Prints the text under "[topic]" in `topics`, a printf format, on standard error. Any thread may
 * call it, also just before the process ends. From Open MPI 5, mpirun prints equal messages once.
 * A topic headed "[topic] direct" bypasses mpirun, for log lines and what only one rank prints.
 */
ONC_EXPORT void onc_help(const char *topics, const char *topic, ...);

/* The contents of help-runtime.txt. */
ONC_EXPORT const char *onc_runtime_topics(void);

/*
 * Whether this rank should print a message that all ranks probably have. Where mpirun merges them
 * all do, and elsewhere only rank 0.
 */
ONC_EXPORT bool onc_speaks_for_job(void);

ONC_EXPORT const char *onc_hostname(void);

#endif
