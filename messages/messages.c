#include "messages/messages.h"

#include "compat/replace.h"
#include "compat/ulfm.h"
#include "messages/direct.h"
#include "messages/entries.h"
#include "messages/line.h"
#include "messages/marks.h"
#include "messages/packing.h"
#include "messages/pairing.h"
#include "messages/passage.h"
#include "messages/relay.h"
#include "messages/snapshots.h"
#include "runtime/cuda/settings.h"
#include "runtime/runtime.h"

#include "opal/runtime/opal.h"

static bool has_accelerator, announced, started, is_in_front;
static staging_choice_t staging_choice;
static onc_message_path_t path;

void onc_messages_use_accelerator(void)
{
    has_accelerator = true;
}

void onc_messages_use_staging(staging_choice_t choice)
{
    staging_choice = choice;
}

onc_message_path_t onc_message_path(void)
{
    return path;
}

bool onc_messages_stay_on_device(void)
{
    return is_in_front && passage_may_be_on_device();
}

/* With fault tolerance, a request may end even while a kernel works on its buffer. */
static bool can_stand_in_front(void)
{
    return onc_driver_load() && !compat_ulfm_is_on();
}

void onc_messages_announce(void)
{
    if (!announced && onc_cuda_settings.ipc && can_stand_in_front()) {
        neighbours_announce();
    }
    announced = true;
}

static int start_any(size_t count, ompi_request_t **requests)
{
    int error = OMPI_SUCCESS;
    for (size_t i = 0; error == OMPI_SUCCESS && i < count; i++) {
        if (requests[i] != NULL && requests[i]->req_type == OMPI_REQUEST_PML) {
            error = requests[i]->req_start(1, &requests[i]);
        }
    }
    return error;
}

/* ob1 drops the messages that were never received. The others keep them under that id. */
static int delete_communicator(ompi_communicator_t *comm)
{
    if (neighbours_exist() && compat_pml_is("ob1")) {
        pairing_forget(comm);
    }
    return compat_lower_pml.pml_del_comm(comm);
}

static compat_pml_ability_t find_ability(void)
{
    if (staging_choice == STAGING_AUTO) {
        return ucx_would_stage() ? COMPAT_PML_TAKES_NONE : compat_pml_ability();
    }
    return staging_choice == STAGING_ALWAYS ? COMPAT_PML_TAKES_NONE : COMPAT_PML_TAKES_ALL;
}

static void stand_in_front(compat_pml_ability_t ability)
{
    relay_start(ability, has_accelerator && compat_pml_cuts_fetches_short());
    pairing_start();
    compat_replace_attach(snapshot_for_replace);
    compat_pml_wrap(&(mca_pml_base_module_t){.pml_send = entry_send,
                                             .pml_isend = entry_isend,
                                             .pml_isend_init = entry_isend_init,
                                             .pml_recv = entry_recv,
                                             .pml_irecv = entry_irecv,
                                             .pml_irecv_init = entry_irecv_init,
                                             .pml_mrecv = entry_mrecv,
                                             .pml_imrecv = entry_imrecv,
                                             .pml_probe = entry_probe,
                                             .pml_iprobe = entry_iprobe,
                                             .pml_mprobe = entry_mprobe,
                                             .pml_improbe = entry_improbe,
                                             .pml_start = start_any,
                                             .pml_del_comm = delete_communicator});
    compat_waitall_wrap(progress_before_waiting);
}

static void step_aside(void)
{
    compat_waitall_unwrap();
    compat_pml_unwrap();
    compat_replace_attach(NULL);
    progress_stop_messages();
    onc_gpus_drop_part(ONC_PART_UNATTENDED_TRANSFERS);
    sends_stop();
    receives_stop();
    marks_stop();
    line_stop();
    messages_forget();
}

void onc_messages_start(void)
{
    if (started) {
        return;
    }
    started = true;
    onc_runtime_start(NULL);
    compat_pml_ability_t ability = find_ability();
    is_in_front = can_stand_in_front();
    if (is_in_front) {
        stand_in_front(ability);
    }
    if (has_accelerator && ability != COMPAT_PML_TAKES_NONE) {
        path = ONC_MESSAGES_BY_PML;
    }
    if (has_accelerator && neighbours_exist()) {
        path = ONC_MESSAGES_ON_GPU;
    }
    if (COMPAT_HAS_ACCELERATOR ? has_accelerator : is_in_front) {
        packing_hooks_start();
    }
#if COMPAT_HAS_ACCELERATOR
    /* This runs while Open MPI still has its transports. */
    opal_finalize_register_cleanup(onc_messages_stop);
#endif
}

void onc_messages_stop(void)
{
    if (!started) {
        return;
    }
    if (is_in_front) {
        step_aside();
    }
    if (COMPAT_HAS_ACCELERATOR ? has_accelerator : is_in_front) {
        packing_hooks_stop();
    }
    neighbours_stop();
    onc_sends_stop();
    onc_runtime_stop();
    has_accelerator = announced = started = is_in_front = false;
    path = ONC_MESSAGES_BY_HOST;
}
