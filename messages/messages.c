#include "messages/messages.h"

#include "compat/pml.h"
#include "compat/ulfm.h"
#include "runtime/observe/sends.h"
#include "runtime/runtime.h"

#include "opal/runtime/opal.h"

static bool has_accelerator, has_ipc, has_staging, announced, started;
static staging_choice_t staging_choice;
static onc_message_path_t path;

void onc_messages_use_accelerator(bool may_use_ipc)
{
    has_accelerator = true;
    has_ipc = may_use_ipc;
}

void onc_messages_use_staging(staging_choice_t choice)
{
    has_staging = true;
    staging_choice = choice;
}

onc_message_path_t onc_message_path(void)
{
    return path;
}

#if COMPAT_HAS_ACCELERATOR
#include "messages/direct.h"
#include "messages/packing.h"

void onc_messages_announce(void)
{
    /* With fault tolerance, a request may end even while a kernel works on its buffer. */
    if (!announced && has_ipc && !compat_ulfm_is_on()) {
        neighbours_announce();
        announced = true;
    }
}

static void start_with_accelerator(compat_pml_ability_t ability)
{
    if (ability == COMPAT_PML_TAKES_CONTIGUOUS || ability == COMPAT_PML_KEEPS_ORDER) {
        path = ONC_MESSAGES_BY_PML;
    }
    announced = announced && compat_pml_is("ob1");
    if (announced && direct_start() && ability >= COMPAT_PML_TAKES_ALL) {
        path = ONC_MESSAGES_ON_GPU;
    }
    packing_hooks_start();
    /* This runs while Open MPI still has its transports. */
    opal_finalize_register_cleanup(onc_messages_stop);
}

static void stop_with_accelerator(void)
{
    if (announced) {
        direct_stop();
    }
    packing_hooks_stop();
}

#else

void onc_messages_announce(void)
{
}

#define start_with_accelerator(ability) (void)(ability)
#define stop_with_accelerator()

#endif

void onc_messages_start(void)
{
    if (started) {
        return;
    }
    started = true;
    onc_runtime_start(NULL);
    compat_pml_ability_t ability =
        has_staging ? staging_start(staging_choice) : compat_pml_ability();
    if (has_accelerator) {
        start_with_accelerator(ability);
    }
}

void onc_messages_stop(void)
{
    if (!started) {
        return;
    }
    if (has_accelerator) {
        stop_with_accelerator();
    }
    staging_stop();
    onc_sends_stop();
    onc_runtime_stop();
    has_accelerator = has_ipc = has_staging = announced = started = false;
    path = ONC_MESSAGES_BY_HOST;
}
