/* Help topics, compiled in: Open MPI would find its own file of the same name first. */
#ifndef ONC_RUNTIME_UTIL_HELP_H
#define ONC_RUNTIME_UTIL_HELP_H

#include "runtime/util/export.h"

/* Defines `const char symbol[]` as a file on the include path, followed by a zero byte. */
#define ONC_EMBED(symbol, file)                                                                    \
    __asm__(".pushsection .rodata\n.balign 16\n" #symbol ":\n.incbin \"" file                      \
            "\"\n.byte 0\n.popsection");                                                           \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

/* Prints the text under "[topic]" in `topics`, a printf format, on standard error. */
ONC_EXPORT void onc_help(const char *topics, const char *topic, ...);

ONC_EXPORT const char *onc_hostname(void);

#endif
