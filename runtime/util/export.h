#ifndef ONC_RUNTIME_UTIL_EXPORT_H
#define ONC_RUNTIME_UTIL_EXPORT_H

/* Everything is built with hidden visibility; this marks what other objects may link to. */
#define ONC_EXPORT __attribute__((visibility("default")))

#endif
