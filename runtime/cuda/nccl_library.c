#include "runtime/cuda/nccl_library.h"

#include "runtime/util/symbols.h"

#include <dlfcn.h>
#include <pthread.h>

onc_nccl_t onc_nccl;
atomic_bool onc_nccl_was_loaded;

static const char *_Atomic wanted_library;
static const char *problem;

static void load(void)
{
    static const char *const names[] = {ONC_NCCL_CALLS(ONC_SYMBOL_NAME)};
    onc_nccl_was_loaded = dlopen(wanted_library, RTLD_LAZY | RTLD_NOLOAD) != NULL;
    problem = onc_symbols_load(wanted_library, names, sizeof names / sizeof *names, &onc_nccl);
}

const char *onc_nccl_load(const char *library)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    wanted_library = library;
    pthread_once(&once, load);
    return problem;
}
