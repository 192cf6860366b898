#include "messages/progress.h"

#include "messages/receive.h"
#include "messages/send.h"
#include "runtime/util/clock.h"
#include "runtime/util/help.h"

ONC_EMBED(message_topics, "messages/help-messages.txt");

static atomic_bool registered;

static int progress(void)
{
    return receives_progress() + sends_progress();
}

void progress_needed(void)
{
    if (!registered && !atomic_exchange(&registered, true)) {
        opal_progress_register(progress);
    }
}

void messages_flush(void)
{
    uint64_t deadline = clock_now() + 5 * SECOND;
    while ((compat_notices_flush() || sends_are_open()) && clock_now() < deadline) {
        opal_progress();
    }
    if (atomic_exchange(&registered, false)) {
        opal_progress_unregister(progress);
    }
}

void give_up(const char *call, CUresult result)
{
    onc_help(message_topics, "message lost", call, onc_cuda_failure(result), onc_hostname());
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    if (memory == NULL) {
        give_up("malloc", CUDA_ERROR_OUT_OF_MEMORY);
    }
    return memory;
}
