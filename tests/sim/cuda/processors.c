/* Whoever has bound the card's abstract socket holds it, so a killed process leaves nothing behind.
 */
#include "tests/sim/cuda/processors.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    POLL_US = 100
};

static int take_card(const char *job, CUdevice device)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "simulated-gpu:%.80s:%d", job,
             sim_physical_device(device));
    const int card = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    while (bind(card, (const struct sockaddr *)&name, sizeof name) != 0 && errno == EADDRINUSE) {
        usleep(POLL_US);
    }
    return card;
}

CUresult sim_processors_run(const work_t *work)
{
    CUcontext context = work->stream.context;
    const char *job = getenv("PMIX_NAMESPACE");
    if (!work->needs_processors || !job || !sim_setting("ONC_SIM_MPS", 0, 1)) {
        return work->task.run(context, work->task.data);
    }
    const int card = take_card(job, context->device);
    if (!work->holds_processors) {
        close(card);
    }
    const CUresult result = work->task.run(context, work->task.data);
    if (work->holds_processors) {
        close(card);
    }
    return result;
}
