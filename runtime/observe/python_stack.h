/* Reads the calling thread's Python frames, if this process runs a CPython that we know. */
#ifndef ONC_RUNTIME_OBSERVE_PYTHON_STACK_H
#define ONC_RUNTIME_OBSERVE_PYTHON_STACK_H

#include <stdbool.h>
#include <stddef.h>

/* These belong to the interpreter, and last until the thread returns to it. */
typedef struct python_frame python_frame_t;
typedef struct python_string python_string_t;

typedef struct {
    const python_string_t *file, *function;
    int line;
} python_place_t;

/* Both give NULL if there is no such frame. */
const python_frame_t *python_innermost_frame(void);
const python_frame_t *python_caller_of(const python_frame_t *frame);

/* False for a frame that the interpreter made for itself, which is at no line. */
bool python_place_of(const python_frame_t *frame, python_place_t *place);

/* Writes as much as fits, in UTF-8. A file name gets back the bytes that were not UTF-8. */
void python_string_copy(const python_string_t *string, char *text, size_t size);

#endif
