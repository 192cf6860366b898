#include "messages/messages.h"

#include "messages/packing.h"
#include "messages/progress.h"
#include "messages/receive.h"
#include "messages/send.h"
#include "messages/settings.h"
#include "runtime/observe/sends.h"
#include "runtime/runtime.h"

#include "opal/runtime/opal.h"

static bool announced, started;

void onc_messages_register(const void *component)
{
    message_settings_register(component);
    onc_sends_register(component);
}

static void start_without_ob1(void)
{
    announced = false;
    onc_messages_start();
}

/* A rank's failure may end a request at any moment, even while a kernel works on its buffer. */
void onc_messages_announce(bool may_use_ipc)
{
    announced = may_use_ipc && message_settings.messages && !compat_tolerates_faults();
    if (announced) {
        neighbours_announce();
    }
    onc_start_packing = start_without_ob1;
}

bool onc_messages_cover_node(void)
{
    return announced && compat_sm_is_open();
}

/* A notice need not be aligned, so it is copied first. */
static void notified(compat_link_t link, const void *bytes, size_t size)
{
    union {
        uint64_t notice;
        hello_t hello;
        descriptor_t descriptor;
        reply_t reply;
        data_t data;
        pull_t pull;
        piece_t piece;
    } notice;
    memcpy(&notice, bytes, size < sizeof notice ? size : sizeof notice);
    neighbour_t *sender = neighbour_of(link, NULL);
    if (sender == NULL) {
        give_up("malloc", CUDA_ERROR_OUT_OF_MEMORY);
    }
    switch ((notice_t)notice.notice) {
    case NOTICE_HELLO:
        neighbour_greeted(sender, &notice.hello);
        break;
    case NOTICE_DESCRIPTOR:
        receive_described(sender, &notice.descriptor);
        break;
    case NOTICE_REPLY:
        send_replied(&notice.reply);
        break;
    case NOTICE_PULL:
        send_pulled(&notice.pull);
        break;
    case NOTICE_PIECE:
        receive_piece(&notice.piece);
        break;
    case NOTICE_DATA:
        receive_data(sender, notice.data.ticket, (const char *)bytes + sizeof(data_t),
                     size - sizeof(data_t));
        break;
    }
}

static void stop(void)
{
    if (announced) {
        onc_pml_keeps_data_on_gpu = false;
        messages_flush();
        compat_ob1_detach();
        sends_stop();
        receives_stop();
        neighbours_stop();
    }
    packing_hooks_stop();
    onc_sends_stop();
    onc_gpus_drop_part(ONC_PART_OUTBOX);
    onc_runtime_stop();
    onc_start_packing = NULL;
    started = false;
}

void onc_messages_start(void)
{
    static const compat_ob1_hooks_t hooks = {send_start, receive_matched, notified};
    if (started) {
        return;
    }
    started = true;
    onc_runtime_start(NULL);
    if (announced) {
        compat_ob1_attach(&hooks);
        onc_pml_keeps_data_on_gpu = compat_sm_is_open() && !onc_messages_are_staged;
    }
    if (message_settings.pack_kernels) {
        packing_hooks_start();
    }
    opal_finalize_register_cleanup(stop);
}
