#include "common/nccl_library.h"

#include "common/symbols.h"

#include <pthread.h>

onc_nccl_t onc_nccl;

static const char *problem;

bool onc_nccl_load(const char *library)
{
    static const char *const names[] = {ONC_NCCL_CALLS(ONC_SYMBOL_NAME)};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool tried;
    pthread_mutex_lock(&lock);
    if (!tried) {
        problem = onc_symbols_load(library, names, sizeof names / sizeof *names, &onc_nccl);
        tried = true;
    }
    pthread_mutex_unlock(&lock);
    return problem == NULL;
}

const char *onc_nccl_problem(void)
{
    return problem;
}
