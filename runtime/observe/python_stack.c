/*
 * mpi4py gives up Python's global lock around MPI calls. Taking it again could deadlock, since its
 * holder may be waiting in MPI for this very call. But a thread's own frames stand still while it
 * is in C, so we read them without the lock, as Python's faulthandler does. For that we may call
 * only functions that neither allocate nor count references, and must know where a few fields lie.
 */
#include "runtime/observe/python_stack.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

enum {
    NONE = -1,
    OBJECT_TYPE = 8 /* the offset of ob_type in every object */
};

/* Offsets in bytes. They stay the same through all releases of one minor version. */
typedef struct {
    int minor_version;
    int thread_frame;  /* PyThreadState: frame, cframe or current_frame */
    int cframe_frame;  /* _PyCFrame: current_frame */
    int frame_caller;  /* f_back or previous */
    int frame_code;    /* f_code or f_executable */
    int frame_cursor;  /* prev_instr or instr_ptr */
    int code_bytecode; /* PyCodeObject: co_code_adaptive */
    int code_file;     /* co_filename */
    int code_function; /* co_name */
} python_layout_t;

/* clang-format off */
static const python_layout_t layouts[] = {
    { 9, 24, NONE, 24, 32, NONE, NONE, 104, 112},
    {10, 24, NONE, 24, 32, NONE, NONE, 104, 112},
    {11, 56,    8, 48, 32,   56,  184, 112, 120},
    {12, 56,    0,  8,  0,   56,  192, 112, 120},
    {13, 72, NONE,  8,  0,   56,  200, 112, 120},
    {14, 72, NONE,  8,  0,   56,  208, 112, 120},
    {15, 72, NONE,  8,  0,   56,  208, 112, 120},
};
/* clang-format on */

static struct {
    const void *PyType_Type, *PyCode_Type;
    const char *(*Py_GetVersion)(void);
    int (*Py_IsInitialized)(void);
    const void *(*PyGILState_GetThisThreadState)(void);
    int (*PyFrame_GetLineNumber)(const python_frame_t *frame);
    int (*PyCode_Addr2Line)(const void *code, int offset);
    ssize_t (*PyUnicode_GetLength)(const python_string_t *string);
    uint32_t (*PyUnicode_ReadChar)(const python_string_t *string, ssize_t index);
} python;

static const python_layout_t *layout; /* NULL unless there is a Python that we can read */

static const char *pointer_at(const void *object, int offset)
{
    const char *pointer;
    memcpy((void *)&pointer, (const char *)object + offset, sizeof pointer);
    return pointer;
}

/* The interpreter offers these to its extension modules, be it a library or a static program. */
static bool find_symbols(void)
{
#define FIND(name) (python.name = (__typeof__(python.name))dlsym(RTLD_DEFAULT, #name))
    return FIND(PyType_Type) && FIND(PyCode_Type) && FIND(Py_GetVersion) &&
           FIND(Py_IsInitialized) && FIND(PyGILState_GetThisThreadState) &&
           FIND(PyFrame_GetLineNumber) && FIND(PyCode_Addr2Line) && FIND(PyUnicode_GetLength) &&
           FIND(PyUnicode_ReadChar);
#undef FIND
}

static void find_layout(void)
{
    /* Free-threaded builds, and those that trace references, begin every object differently. */
    if (!find_symbols() || pointer_at(python.PyCode_Type, OBJECT_TYPE) != python.PyType_Type)
        return;
    const char *version = python.Py_GetVersion();
    long minor_version = strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : NONE;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        if (layouts[i].minor_version == minor_version)
            layout = &layouts[i];
    }
}

const python_frame_t *python_innermost_frame(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_layout);
    /* An interpreter that shuts down says so here before it frees its threads' states. */
    if (!layout || !python.Py_IsInitialized())
        return NULL;
    const void *thread = python.PyGILState_GetThisThreadState();
    const void *frame = thread ? pointer_at(thread, layout->thread_frame) : NULL;
    if (frame && layout->cframe_frame != NONE)
        frame = pointer_at(frame, layout->cframe_frame);
    return frame;
}

const python_frame_t *python_caller_of(const python_frame_t *frame)
{
    return (const python_frame_t *)pointer_at(frame, layout->frame_caller);
}

static int line_of(const python_frame_t *frame, const char *code)
{
    if (layout->frame_cursor == NONE)
        return python.PyFrame_GetLineNumber(frame);
    const char *bytecode = code + layout->code_bytecode;
    return python.PyCode_Addr2Line(code, (int)(pointer_at(frame, layout->frame_cursor) - bytecode));
}

bool python_place_of(const python_frame_t *frame, python_place_t *place)
{
    /* From 3.14, the lowest bit of this pointer is a flag. */
    const char *code = pointer_at(frame, layout->frame_code);
    code -= (uintptr_t)code & 1;
    if (!code || pointer_at(code, OBJECT_TYPE) != python.PyCode_Type)
        return false;
    place->file = (const python_string_t *)pointer_at(code, layout->code_file);
    place->function = (const python_string_t *)pointer_at(code, layout->code_function);
    place->line = line_of(frame, code);
    return place->line > 0;
}

/* Returns how many bytes it wrote, which is at most four. */
static size_t encode(uint32_t letter, char *text)
{
    /* Python keeps a byte that it could not decode as that byte plus 0xdc00. */
    if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
        *text = (char)(letter & 0xff);
        return 1;
    }
    size_t length = letter < 0x800 ? 2 : letter < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, letter >>= 6)
        text[i] = (char)(0x80 | (letter & 0x3f));
    text[0] = (char)((0xff00 >> length | letter) & 0xff);
    return length;
}

void python_string_copy(const python_string_t *string, char *text, size_t size)
{
    size_t used = 0;
    ssize_t letters = python.PyUnicode_GetLength(string);
    for (ssize_t i = 0; i < letters && used + 4 < size; i++)
        used += encode(python.PyUnicode_ReadChar(string, i), text + used);
    text[used] = '\0';
}
