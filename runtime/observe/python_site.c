#include "runtime/observe/python_site.h"

#include "runtime/observe/python_stack.h"

#include <string.h>

/* The launchers that pip writes, and code that is in no file, have names without ".py". */
static bool is_users_own(const char *file)
{
    static const char *const installed[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                            "/lib64/python3"};
    for (size_t i = 0; i < sizeof installed / sizeof *installed; i++) {
        if (strstr(file, installed[i]))
            return false;
    }
    const char *ending = strrchr(file, '.');
    return ending && strcmp(ending, ".py") == 0;
}

static void copy_line(const python_place_t *place, python_line_t *line)
{
    line->number = place->line;
    python_string_copy(place->file, line->file, sizeof line->file);
    python_string_copy(place->function, line->function, sizeof line->function);
}

void python_site_find(python_site_t *site)
{
    site->own.number = site->library.number = 0;
    for (const python_frame_t *frame = python_innermost_frame(); frame;
         frame = python_caller_of(frame)) {
        python_place_t place;
        if (!python_place_of(frame, &place))
            continue;
        python_string_copy(place.file, site->own.file, sizeof site->own.file);
        if (is_users_own(site->own.file)) {
            copy_line(&place, &site->own);
            return;
        }
        if (!site->library.number)
            copy_line(&place, &site->library);
    }
}
